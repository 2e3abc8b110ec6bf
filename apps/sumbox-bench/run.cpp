#include "apps/sumbox-bench/run.hpp"

#include "apps/sumbox-bench/measure.hpp"
#include "apps/sumbox-bench/output.hpp"

namespace sumbox::bench {

uint64_t run_cases(Group& group, const Options& options,
                   const std::function<void(const std::string&)>& print) {
  const sumbox_info info = group.info();
  std::vector<Case> cases = list_cases(options, info.size);
  for (Case& test : cases) test.wire_type = info.wire_type;
  const bool prints_table = info.rank == 0 && !options.json;
  if (prints_table) print(table_header(options, info));

  Bench bench(group, options);
  std::vector<Result> results;
  for (const Case& test : cases) {
    results.push_back(bench.measure(test));
    if (prints_table) print(table_row(results.back()));
  }

  if (prints_table) print(table_footer(results, bench.wrong()));
  if (info.rank == 0 && options.json) {
    print(json_document(options, group.info(), results, bench.wrong()));
  }
  return bench.wrong().value_or(0);
}

}  // namespace sumbox::bench
