// One call to the key-value store (a c10d TCPStore) that torchrun keeps at MASTER_ADDR. All ranks
// reach the same store however they spell its host, which no comparing of addresses can match.
#pragma once

#include <optional>
#include <string>

namespace sumbox {

// Sets `key` unless it has a value, and returns its value. Nothing if no store listens there, or
// only that of a torch before 2.2. Throws WorkerError after a silence, since other ranks may have
// had an answer.
std::optional<std::string> set_in_store_once(const std::string& host, const std::string& port,
                                             const std::string& key, const std::string& value);

}  // namespace sumbox
