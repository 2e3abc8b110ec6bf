#include "apps/sumboxctl/table.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace sumbox {
namespace {

// fmt knows how wide each character is in a terminal, and tells by how much it pads.
size_t terminal_width(const std::string& text) {
  const size_t padding = fmt::formatted_size("{:{}}", text, text.size()) - text.size();
  return text.size() - padding;
}

}  // namespace

std::string format_table(std::vector<Row> rows, const std::vector<std::string>& notes) {
  std::vector<size_t> widths;
  for (Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      row[column] = row[column].empty() ? "-" : printable(row[column]);
      widths[column] = std::max(widths[column], terminal_width(row[column]));
    }
  }

  std::string text;
  for (const Row& row : rows) {
    for (size_t column = 0; column + 1 < row.size(); ++column) {
      text += fmt::format("{:{}}  ", row[column], widths[column]);
    }
    text += row.back() + '\n';
  }
  if (!notes.empty()) text += '\n';
  for (const std::string& note : notes) text += printable(note) + '\n';
  return text;
}

}  // namespace sumbox
