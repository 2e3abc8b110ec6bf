// What nvcc made of the kernel: a flag or a compiler that changes the arithmetic shows here.
#include <doctest/doctest.h>

#include <fstream>
#include <iterator>
#include <string>

namespace {

bool ptx_has(const char* text) {
  static const std::string ptx = [] {
    std::ifstream file(SUMBOX_KERNEL_PTX);
    return std::string(std::istreambuf_iterator<char>(file), {});
  }();
  REQUIRE(ptx.find("fold_kernel") != std::string::npos);
  return ptx.find(text) != std::string::npos;
}

TEST_CASE("the PTX has nothing that flushes, approximates or fuses") {
  // An add or a multiply that names no rounding mode may be fused when the PTX is assembled.
  for (const char* inexact : {".ftz", ".approx", "fma.", "mad.rn", "div.full", "rcp.", "add.f32",
                              "add.f64", "sub.f32", "mul.f32", "mul.f64"}) {
    CHECK_MESSAGE(!ptx_has(inexact), std::string(inexact));
  }
}

TEST_CASE("the PTX adds, multiplies and divides with correct rounding") {
  for (const char* exact :
       {"add.rn.f32", "add.rn.f64", "mul.rn.f32", "mul.rn.f64", "div.rn.f32", "div.rn.f64"}) {
    CHECK_MESSAGE(ptx_has(exact), std::string(exact));
  }
}

TEST_CASE("the PTX loads 16 bytes at a time, and has nothing that the host cannot emulate") {
  CHECK((ptx_has("ld.global.v4.u32") || ptx_has("ld.global.v4.b32")));
  CHECK_FALSE(ptx_has(".shared"));
  CHECK_FALSE(ptx_has("bar.sync"));
}

}  // namespace
