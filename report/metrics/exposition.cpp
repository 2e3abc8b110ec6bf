#include "report/metrics/exposition.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace sumbox {

Exposition& Exposition::metric(std::string_view name, std::string_view help) {
  name_ = fmt::format("sumbox_{}", name);
  text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help,
                       name.ends_with("_total") ? "counter" : "gauge");
  return *this;
}

void Exposition::add(double value, const Labels& labels) {
  text_ += name_;
  for (const auto& label : labels) {
    text_ += fmt::format("{}{}=\"", &label == &labels.front() ? '{' : ',', label.first);
    for (const char c : printable(label.second)) {  // which leaves no line end, and only UTF-8
      if (c == '"' || c == '\\') text_ += '\\';
      text_ += c;
    }
    text_ += &label == &labels.back() ? "\"}" : "\"";
  }
  text_ += fmt::format(" {}\n", value);
}

}  // namespace sumbox
