#include "tests/benchmarks/engines/variants.hpp"

#include <cstring>
#include <tuple>

#include "gpu_reduce/cuda/kernel.hpp"
#include "tests/benchmarks/engines/persistent.hpp"
#include "tests/benchmarks/packets.hpp"

namespace sumbox::benchmark {
namespace {

using cuda::Channel;
using cuda::require;
using Jobs = std::span<const FoldJob>;

// What all share: a channel for each batch, and the table of its jobs.
class VariantEngine : public Engine {
 public:
  explicit VariantEngine(cuda::Resources& resources) : pinned_(resources.pinned()) {
    for (Channel*& channel : channels_) channel = &resources.add_channel(0);
  }

  void submit(uint32_t batch, Jobs jobs) final {
    start(batch, *channels_[batch], jobs);
    in_flight_[batch] = true;
  }

  std::optional<Completion> poll() final {
    for (size_t tried = 0; tried < kMaxBatches; ++tried) {
      last_polled_ = (last_polled_ + 1) % kMaxBatches;
      if (!in_flight_[last_polled_] || !has_ended(last_polled_, *channels_[last_polled_])) continue;
      in_flight_[last_polled_] = false;
      return Completion{last_polled_, true};
    }
    return std::nullopt;
  }

 protected:
  virtual void start(uint32_t batch, Channel& channel, Jobs jobs) = 0;

  virtual bool has_ended(uint32_t /*batch*/, Channel& channel) {
    const cudaError_t status = cudaStreamQuery(channel.stream.get());
    if (status != cudaErrorNotReady) require(status, "a batch failed");
    return status == cudaSuccess;
  }

  // Each returns the bytes of the table that are in use.
  size_t fill_for_copy(Channel& channel, Jobs jobs) const {
    return channel.table->fill(jobs, pinned_, channel.device_table.get()).value();
  }
  // With unified addressing, what cudaMallocHost gave has the same address on the GPU.
  size_t fill_in_place(Channel& channel, Jobs jobs) const {
    return channel.table->fill(jobs, pinned_, channel.table.get()).value();
  }

  static void copy_table_and_launch(Channel& channel, size_t table_bytes, Jobs jobs) {
    require(cudaMemcpyAsync(channel.device_table.get(), channel.table.get(), table_bytes,
                            cudaMemcpyHostToDevice, channel.stream.get()),
            "cannot copy a table");
    require(
        cuda::launch_kernel(channel.device_table->jobs, cuda::grid_for(jobs), channel.stream.get()),
        "cannot launch");
  }

 private:
  const cuda::PinnedRegions& pinned_;
  std::array<Channel*, kMaxBatches> channels_{};
  std::array<bool, kMaxBatches> in_flight_{};
  uint32_t last_polled_ = 0;
};

// One call for a batch instead of two, but every block reads its job over the bus.
class TableInPlace : public VariantEngine {
  using VariantEngine::VariantEngine;

  void start(uint32_t /*batch*/, Channel& channel, Jobs jobs) override {
    fill_in_place(channel, jobs);
    require(cuda::launch_kernel(channel.table->jobs, cuda::grid_for(jobs), channel.stream.get()),
            "cannot launch");
  }
};

// The engine's copy and launch as one graph. It is made anew when a batch has another shape, which
// a box's batches mostly have and the benchmark's never: so this is the best case for graphs.
class Graphs : public VariantEngine {
  using VariantEngine::VariantEngine;

  struct Destroy {
    void operator()(cudaGraphExec_t graph) const { cudaGraphExecDestroy(graph); }
  };
  struct Recorded {
    std::tuple<size_t, uint32_t, uint32_t> shape;
    std::unique_ptr<CUgraphExec_st, Destroy> graph;
  };

  void start(uint32_t batch, Channel& channel, Jobs jobs) override {
    const size_t table_bytes = fill_for_copy(channel, jobs);
    const cuda::Grid grid = cuda::grid_for(jobs);
    const std::tuple shape{table_bytes, grid.jobs, grid.blocks_per_job};
    cudaStream_t stream = channel.stream.get();
    if (recorded_[batch].shape != shape) {
      cudaGraph_t graph = nullptr;
      cudaGraphExec_t ready = nullptr;
      require(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "cannot record");
      copy_table_and_launch(channel, table_bytes, jobs);
      require(cudaStreamEndCapture(stream, &graph), "cannot end a recording");
      require(cudaGraphInstantiate(&ready, graph, 0), "cannot instantiate a graph");
      cudaGraphDestroy(graph);
      recorded_[batch] = {shape, {ready, {}}};
    }
    require(cudaGraphLaunch(recorded_[batch].graph.get(), stream), "cannot launch a graph");
  }

  std::array<Recorded, kMaxBatches> recorded_;
};

// The copy engine brings the inputs into the GPU's memory. Results still go straight to the
// packets.
class Staged : public VariantEngine {
 protected:
  using VariantEngine::VariantEngine;

  static constexpr size_t kMostInputs = kMaxBatchJobs * kRanks;
  struct Stage {
    std::byte packets[kMostInputs][kPacketBytes];
  };

  virtual void copy(uint32_t batch, std::span<const void* const> packets, Stage& stage,
                    cudaStream_t stream) = 0;

 private:
  void start(uint32_t batch, Channel& channel, Jobs jobs) final {
    const size_t table_bytes = fill_for_copy(channel, jobs);
    std::array<const void*, kMostInputs> packets;
    size_t count = 0;
    for (const FoldJob& job : jobs) {
      for (const std::byte* input : std::span(job.inputs, job.input_count)) {
        channel.table->inputs[count] = stages_.get()[batch].packets[count];
        packets[count++] = input;
      }
    }
    copy(batch, std::span(packets).first(count), stages_.get()[batch], channel.stream.get());
    copy_table_and_launch(channel, table_bytes, jobs);
  }

  cuda::DeviceMemory<Stage> stages_ = cuda::allocate_on_device<Stage>(kMaxBatches);
};

// The core gathers the packets, and one copy takes them over.
class StagedByCore : public Staged {
  using Staged::Staged;

  void copy(uint32_t batch, std::span<const void* const> packets, Stage& stage,
            cudaStream_t stream) override {
    Stage& gathered = (*gathered_)[batch];
    for (size_t index = 0; index < packets.size(); ++index) {
      std::memcpy(gathered.packets[index], packets[index], kPacketBytes);
    }
    require(cudaMemcpyAsync(&stage, &gathered, packets.size() * kPacketBytes,
                            cudaMemcpyHostToDevice, stream),
            "cannot copy a batch");
  }

  using Stages = std::array<Stage, kMaxBatches>;
  cuda::HostMemory<Stages> gathered_ = cuda::allocate_on_host<Stages>();
};

#if CUDART_VERSION >= 13000
// One call asks for a copy of each packet from where it lies.
class StagedByCopyEngine : public Staged {
  using Staged::Staged;

  void copy(uint32_t /*batch*/, std::span<const void* const> packets, Stage& stage,
            cudaStream_t stream) override {
    std::array<void*, kMostInputs> targets;
    std::array<size_t, kMostInputs> sizes;
    for (size_t index = 0; index < packets.size(); ++index) {
      targets[index] = stage.packets[index];
      sizes[index] = kPacketBytes;
    }
    cudaMemcpyAttributes attributes{.srcAccessOrder = cudaMemcpySrcAccessOrderStream};
    size_t first = 0;
    require(cudaMemcpyBatchAsync(targets.data(), packets.data(), sizes.data(), packets.size(),
                                 &attributes, &first, 1, stream),
            "cannot copy a batch");
  }
};
#endif

// No call at all for a batch: a kernel that never ends watches a mailbox in the host's memory.
class Persistent : public VariantEngine {
 public:
  explicit Persistent(cuda::Resources& resources) : VariantEngine(resources) {
    new (mailboxes_.get()) Mailboxes{};
    require(launch_persistent_kernel(mailboxes_->data(), stream_.get()), "cannot launch");
  }

  ~Persistent() override {
    for (Mailbox& mailbox : *mailboxes_) mailbox.post(nullptr, {});
    cudaStreamSynchronize(stream_.get());
  }

 private:
  void start(uint32_t batch, Channel& channel, Jobs jobs) override {
    fill_in_place(channel, jobs);
    (*mailboxes_)[batch].post(channel.table->jobs, cuda::grid_for(jobs));
  }

  bool has_ended(uint32_t batch, Channel& /*channel*/) override {
    return (*mailboxes_)[batch].is_done();
  }

  using Mailboxes = std::array<Mailbox, kMaxBatches>;
  cuda::HostMemory<Mailboxes> mailboxes_ = cuda::allocate_on_host<Mailboxes>();
  cuda::Stream stream_ = cuda::make_stream();
};

template <class Which>
std::unique_ptr<Engine> make(cuda::Resources& resources) {
  return std::make_unique<Which>(resources);
}

constexpr Variant kVariants[] = {
    {"table-in-place", make<TableInPlace>},
    {"graphs", make<Graphs>},
    {"staged-by-core", make<StagedByCore>},
#if CUDART_VERSION >= 13000
    {"staged-by-copy-engine", make<StagedByCopyEngine>},
#endif
    {"persistent", make<Persistent>},
};

}  // namespace

std::span<const Variant> variants() { return kVariants; }

}  // namespace sumbox::benchmark
