// One engine, fed by one core.
#include <fmt/format.h>

#include <stdexcept>

#include "tests/benchmarks/engines/measure.hpp"

namespace sumbox::benchmark {
namespace {

double lone_job_microseconds(Engine& engine, std::span<const FoldJob> jobs) {
  std::vector<double> times;
  for (const FoldJob& job : jobs.first(201)) {
    const Time start = std::chrono::steady_clock::now();
    fold_all(engine, {&job, 1}, 1);
    times.push_back(1e6 * seconds(std::chrono::steady_clock::now() - start));
  }
  return median(times);
}

}  // namespace

void fold_all(Engine& engine, std::span<const FoldJob> jobs, size_t batch_jobs) {
  size_t in_flight = 0;
  const auto submit_next = [&](uint32_t batch) {
    if (jobs.empty()) return;
    const size_t count = std::min(batch_jobs, jobs.size());
    engine.submit(batch, jobs.first(count));
    jobs = jobs.subspan(count);
    ++in_flight;
  };
  // As a lane does, it takes what has ended before it submits more.
  for (uint32_t unused = 0; in_flight > 0 || !jobs.empty();) {
    if (const std::optional<Engine::Completion> completion = engine.poll()) {
      if (!completion->succeeded) {
        throw std::runtime_error(completion->fault ? completion->fault : "a batch failed");
      }
      --in_flight;
      submit_next(completion->batch);
    } else if (unused < Engine::kMaxBatches) {
      submit_next(unused++);
    }
  }
}

std::string sweep(Engine& engine, Packets& packets, const Scale& scale,
                  const std::function<double()>& yardstick) {
  std::vector<std::string> rows;
  for (const Type type : {Type::float32, Type::bfloat16}) {
    packets.prepare({type, type});
    for (const size_t batch_jobs : {1, 4, 16, 64, 256}) {
      packets.clear_outputs();
      std::vector<double> rates;
      std::vector<double> yardstick_rates;
      while (rates.size() < scale.rounds) {
        rates.push_back(gigabytes_per_second(packets.input_bytes(), scale.round_time, [&] {
          fold_all(engine, packets.jobs(), batch_jobs);
        }));
        if (yardstick) yardstick_rates.push_back(yardstick());
      }
      packets.check_outputs();
      rows.push_back(fmt::format(
          R"({{"type": "{}", "batch_jobs": {}, "gb_per_s": {:.3f}, "pinned_copy_gb_per_s": {}}})",
          name_of(type), batch_jobs, median(rates),
          yardstick ? fmt::format("{:.3f}", median(yardstick_rates)) : "null"));
    }
  }
  return fmt::format("\"lone_job_us\": {:.2f}, \"rows\": [\n  {}]",
                     lone_job_microseconds(engine, packets.jobs()), fmt::join(rows, ",\n  "));
}

std::string describe(const Roofline& model) {
  std::vector<std::string> rows;
  for (const EngineReport& engine : model.report()) {
    rows.push_back(fmt::format(
        R"({{"name": "{}", "hardware": {:?}, "start_gb_per_s": {:.3f}, "start_fixed_us": {:.3f}, )"
        R"("gb_per_s": {:.3f}, "fixed_us": {:.3f}, "predicted_share": {:.3f}, )"
        R"("actual_share": {:.3f}}})",
        engine.name, engine.hardware, engine.start_bytes_per_second / 1e9,
        engine.start_fixed_seconds * 1e6, engine.bytes_per_second / 1e9, engine.fixed_seconds * 1e6,
        engine.predicted_share, engine.actual_share));
  }
  return fmt::format("\"model\": [\n  {}]", fmt::join(rows, ",\n  "));
}

std::string measure_cpu(const Scale& scale) {
  Packets packets(scale.jobs, Packets::Pages::huge);
  const Engines engines = make_engines({EngineKind::cpu}, {packets.memory()});
  const std::string rows = sweep(*engines.per_lane[0], packets, scale);
  return fmt::format("{{{}, {}}}", rows, describe(*engines.model));
}

}  // namespace sumbox::benchmark
