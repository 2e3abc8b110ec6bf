#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sumbox {

// Writes Prometheus's text format, version 0.0.4.
class Exposition {
 public:
  using Labels = std::vector<std::pair<const char*, std::string>>;

  // Begins the metric sumbox_NAME. It is a counter if its name ends in _total, and else a gauge.
  Exposition& metric(std::string_view name, std::string_view help);
  // Adds a series to the latest metric. A label's value may be any bytes, and is made printable.
  void add(double value, const Labels& labels = {});

  std::string take() { return std::move(text_); }

 private:
  std::string name_;
  std::string text_;
};

}  // namespace sumbox
