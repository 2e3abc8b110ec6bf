#pragma once

#include <string>
#include <vector>

namespace sumbox {

using Row = std::vector<std::string>;

// Lines the cells up in columns, and makes them printable. An empty cell shows as "-". The notes
// follow an empty line.
std::string format_table(std::vector<Row> rows, const std::vector<std::string>& notes = {});

}  // namespace sumbox
