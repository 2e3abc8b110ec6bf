// The results as nccl-tests' table, or as JSON.
#pragma once

#include <string>
#include <vector>

#include "apps/sumbox-bench/options.hpp"

namespace sumbox::bench {

std::string table_header(const Options& options, const sumbox_info& info);
std::string table_row(const Result& result);
std::string table_footer(const std::vector<Result>& results, std::optional<uint64_t> wrong);

std::string json_document(const Options& options, const sumbox_info& info,
                          const std::vector<Result>& results, std::optional<uint64_t> wrong);

}  // namespace sumbox::bench
