// NCCL's plugin interface, as far as sumbox uses it. No package ships NCCL's own headers for it.
//
// Version 8 of the net and CollNet tables serves every NCCL from 2.20. NCCL reads them by position.
#pragma once

#include <cstddef>
#include <cstdint>

namespace sumbox::nccl {

enum class Result : int { success = 0, system_error = 2, invalid_usage = 5, remote_error = 6 };

enum class LogLevel : int { warn = 2, info = 3 };
using Logger = void (*)(LogLevel level, unsigned long subsystems, const char* file, int line,
                        const char* format, ...);

inline constexpr size_t kHandleBytes = 128;  // what `listen` may write for the other ranks

inline constexpr int kHostMemory = 1;  // the other bits of `memory_kinds` mean GPUDirect

struct Properties {
  const char* name;
  const char* pci_path;
  uint64_t guid;
  int memory_kinds;
  int is_registration_global;
  int mbit_per_s;
  int port;
  float latency_us;
  int max_connections;
  int max_grouped_receives;
  int offload_type;
  int offload_version;
};

// Connections between two ranks. No call may block: a null result means "call again".
struct Net {
  const char* name;
  Result (*init)(Logger logger);
  Result (*devices)(int* count);
  Result (*properties)(int device, Properties* properties);
  Result (*listen)(int device, void* handle, void** listener);
  Result (*connect)(int device, void* handle, void** sender, void** offload);
  Result (*accept)(void* listener, void** receiver, void** offload);
  Result (*register_memory)(void* connection, void* data, size_t bytes, int kind, void** memory);
  void* register_dma_buffer;
  Result (*deregister_memory)(void* connection, void* memory);
  Result (*send)(void* sender, void* data, int bytes, int tag, void* memory, void** request);
  Result (*receive)(void* receiver, int count, void** data, int* bytes, int* tags, void** memory,
                    void** request);
  void* flush;  // only for a GPU's memory
  Result (*test)(void* request, int* is_done, int* bytes);
  Result (*close_sender)(void* sender);
  Result (*close_receiver)(void* receiver);
  Result (*close_listener)(void* listener);
  void* offload_calls[2];
};

struct Region {
  void* memory;
  void* data;
  uint32_t bytes;
};

// Collectives among one rank of each server. Types and operations are numbered as in nccl.h.
struct CollNet {
  const char* name;
  Result (*init)(Logger logger);
  Result (*devices)(int* count);
  Result (*properties)(int device, Properties* properties);
  Result (*listen)(int device, void* handle, void** listener);
  Result (*connect)(void** handles, int ranks, int rank, void* listener, void** group);
  Result (*can_reduce)(int type, int op, int* can);
  Result (*register_memory)(void* group, void* data, size_t bytes, int kind, void** memory);
  void* register_dma_buffer;
  Result (*deregister_memory)(void* group, void* memory);
  Result (*all_reduce)(void* group, void* input, void* output, int count, int type, int op,
                       void* input_memory, void* output_memory, void** request);
  // These two do a window of the ranks' blocks, laid end to end. A rank's own buffer starts where
  // its block enters the window.
  Result (*all_gather)(void* group, void* input, int regions, Region* outputs, size_t block_bytes,
                       size_t window_offset, size_t window_bytes, void* input_memory,
                       void** request);
  Result (*reduce_scatter)(void* group, int regions, Region* inputs, void* output,
                           size_t block_bytes, size_t window_offset, size_t window_bytes, int type,
                           int op, void* output_memory, void** request);
  void* flush;  // only for a GPU's memory
  Result (*test)(void* request, int* is_done, int* bytes);
  Result (*close_group)(void* group);
  Result (*close_listener)(void* listener);
};

enum class Function : int { broadcast, reduce, all_gather, reduce_scatter, all_reduce };
enum Algorithm : int { kTree, kRing, kCollNetDirect, kCollNetChain, kNvls };
inline constexpr int kSimpleProtocol = 2;

// For NCCL 2.20, and then for 2.21. They leave `algorithm` and `protocol` alone to let NCCL choose.
struct TunerV1 {
  const char* name;
  Result (*init)(size_t ranks, size_t servers, Logger logger);
  Result (*choose)(Function function, size_t bytes, int has_collnet, int has_nvls, int operations,
                   int* algorithm, int* protocol, int* channels);
  Result (*destroy)();
};

struct TunerV2 {
  const char* name;
  Result (*init)(size_t ranks, size_t servers, Logger logger, void** context);
  Result (*choose)(void* context, Function function, size_t bytes, int has_collnet, int has_nvls,
                   int operations, int* algorithm, int* protocol, int* channels);
  Result (*destroy)(void* context);
};

// From NCCL 2.22. `costs` has a row of microseconds for each algorithm, and a column for each
// protocol. NCCL takes the least that is not negative.
struct TunerV3 {
  const char* name;
  Result (*init)(size_t ranks, size_t servers, Logger logger, void** context);
  Result (*choose)(void* context, Function function, size_t bytes, int operations, float* costs,
                   int algorithms, int protocols, int* channels);
  Result (*destroy)(void* context);
};

}  // namespace sumbox::nccl
