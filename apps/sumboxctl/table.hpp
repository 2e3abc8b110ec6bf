#pragma once

#include <string>
#include <vector>

namespace sumbox {

using Row = std::vector<std::string>;

// Lines the cells up in columns, and makes them printable. An empty cell shows as "-".
std::string format_table(std::vector<Row> rows);

}  // namespace sumbox
