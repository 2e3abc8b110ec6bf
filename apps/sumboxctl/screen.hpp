#pragma once

#include <string_view>

namespace sumbox {

// The terminal's alternate screen, which is given back however the program ends or is suspended.
// There may be only one.
class Screen {
 public:
  static bool is_available();  // whether standard output is a terminal that can do this

  Screen();
  ~Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;

  static size_t lines();
  static void draw(std::string_view text);  // what does not fit is cut off
};

}  // namespace sumbox
