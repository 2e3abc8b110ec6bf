#include "apps/sumbox-bench/output.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace sumbox::bench {
namespace {

using Json = nlohmann::ordered_json;

const char* type_name(const Case& test) {
  return test.kind == SUMBOX_BARRIER ? "none" : test.type.name;
}
const char* op_name(const Case& test) { return reduces(test.kind) ? kOpNames[test.op] : "none"; }
int root_number(const Case& test) { return has_root(test.kind) ? static_cast<int>(test.root) : -1; }

std::string count_text(std::optional<uint64_t> count) {
  return count ? std::to_string(*count) : "N/A";
}
Json count_json(std::optional<uint64_t> count) { return count ? Json(*count) : Json(); }

std::string columns(std::string_view time, std::string_view algbw, std::string_view busbw,
                    std::string_view wrong) {
  return fmt::format("  {:>10} {:>7} {:>7} {:>6}", time, algbw, busbw, wrong);
}

std::string columns(const std::optional<Measurement>& measured) {
  if (!measured) return columns("N/A", "N/A", "N/A", "N/A");
  return columns(fmt::format("{:.1f}", measured->time_us), fmt::format("{:.3f}", measured->algbw),
                 fmt::format("{:.3f}", measured->busbw), count_text(measured->wrong));
}

Json measurement_json(const std::optional<Measurement>& measured) {
  if (!measured) return nullptr;
  return {{"time_us", measured->time_us}, {"median_us", measured->median_us},
          {"p99_us", measured->p99_us},   {"algbw", measured->algbw},
          {"busbw", measured->busbw},     {"wrong", count_json(measured->wrong)}};
}

}  // namespace

std::string table_header(const Options& options, const sumbox_info& info) {
  return fmt::format(
      "# sumbox-bench {}: ranks {}, warmup iters {}, iters {}, validation {}\n"
      "# chunk {} bytes, window {} chunks, multicast {}\n"
      "#\n"
      "#{:51}{:^35}{:>22}\n"
      "#       size         count      type   redop    root{}\n"
      "#        (B)    (elements)                          {}\n",
      kKindNames[options.kind], info.size, options.warmups, options.iterations, options.checks,
      info.chunk_bytes, info.window, info.multicast != 0 ? "on" : "off", "", "out-of-place",
      "in-place",
      columns("time", "algbw", "busbw", "#wrong") + columns("time", "algbw", "busbw", "#wrong"),
      columns("(us)", "(GB/s)", "(GB/s)", "") + columns("(us)", "(GB/s)", "(GB/s)", ""));
}

std::string table_row(const Result& result) {
  const Case& test = result.test;
  return fmt::format("{:12}  {:12}  {:>8}  {:>6}  {:6}{}{}\n", test.bytes(), test.count,
                     type_name(test), op_name(test), root_number(test),
                     columns(result.out_of_place), columns(result.in_place));
}

std::string table_footer(const std::vector<Result>& results, std::optional<uint64_t> wrong) {
  double busbw_sum = 0;
  double count = 0;
  for (const Result& result : results) {
    for (const auto& measured : {result.out_of_place, result.in_place}) {
      if (!measured) continue;
      busbw_sum += measured->busbw;
      ++count;
    }
  }
  const char* verdict = wrong == 0U ? "OK" : "FAILED";
  return fmt::format("# Out of bounds values : {} {}\n# Avg bus bandwidth    : {:g}\n#\n",
                     count_text(wrong), wrong ? verdict : "(not checked)", busbw_sum / count);
}

std::string json_document(const Options& options, const sumbox_info& info,
                          const std::vector<Result>& results, std::optional<uint64_t> wrong) {
  Json rows = Json::array();
  for (const Result& result : results) {
    const Case& test = result.test;
    rows.push_back({{"size", test.bytes()},
                    {"count", test.count},
                    {"type", type_name(test)},
                    {"redop", op_name(test)},
                    {"root", root_number(test)},
                    {"out_of_place", measurement_json(result.out_of_place)},
                    {"in_place", measurement_json(result.in_place)}});
  }
  const Json document = {{"version", 1},
                         {"collective", kKindNames[options.kind]},
                         {"ranks", info.size},
                         {"chunk_bytes", info.chunk_bytes},
                         {"window", info.window},
                         {"multicast", info.multicast != 0},
                         {"wrong", count_json(wrong)},
                         {"results", rows}};
  return document.dump() + '\n';
}

}  // namespace sumbox::bench
