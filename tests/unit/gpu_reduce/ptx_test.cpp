// What nvcc made of every kernel in the tree: a flag or a compiler that changes the arithmetic
// shows here.
#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>
#include <string>

namespace {

std::string text_of(const std::filesystem::path& path) {
  std::ifstream file(path);
  REQUIRE_MESSAGE(file.is_open(), path.native());
  return {std::istreambuf_iterator<char>(file), {}};
}

size_t count_in(const std::string& text, const std::string& word) {
  size_t count = 0;
  for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) ++count;
  return count;
}

std::string ptx_of(const std::filesystem::path& source) {
  return text_of(SUMBOX_PTX_FOLDER / source.filename().replace_extension("ptx"));
}

TEST_CASE("no kernel has anything that flushes, approximates or fuses") {
  std::istringstream sources(SUMBOX_CUDA_SOURCES);
  size_t kernels = 0;
  for (std::string source; std::getline(sources, source, '|');) {
    INFO(source);
    const std::string ptx = ptx_of(source);
    CHECK(count_in(ptx, ".entry ") == count_in(text_of(source), "__global__"));
    kernels += count_in(ptx, ".entry ");
    // An add or a multiply that names no rounding mode may be fused when the PTX is assembled.
    for (const char* inexact : {".ftz", ".approx", "fma.", "mad.rn", "div.full", "rcp.", "add.f32",
                                "add.f64", "sub.f32", "mul.f32", "mul.f64"}) {
      CHECK_MESSAGE(count_in(ptx, inexact) == 0, std::string(inexact));
    }
  }
  CHECK(kernels > 0);
}

TEST_CASE("the engine's kernel adds, multiplies and divides with correct rounding") {
  const std::string ptx = ptx_of("kernel.cu");
  for (const char* exact :
       {"add.rn.f32", "add.rn.f64", "mul.rn.f32", "mul.rn.f64", "div.rn.f32", "div.rn.f64"}) {
    CHECK_MESSAGE(count_in(ptx, exact) > 0, std::string(exact));
  }
}

TEST_CASE("the engine's kernel asks for 16 bytes of 8 ranks before it uses any") {
  const std::string ptx = ptx_of("kernel.cu");
  const size_t first_load = ptx.find("ld.global.v4.");
  REQUIRE(first_load != std::string::npos);
  const size_t next_store = ptx.find("\tst.", first_load);
  CHECK(count_in(ptx.substr(first_load, next_store - first_load), "ld.global.v4.") == 8);
}

TEST_CASE("the engine's kernel has nothing that the host cannot emulate") {
  const std::string ptx = ptx_of("kernel.cu");
  CHECK(count_in(ptx, ".shared") == 0);
  CHECK(count_in(ptx, "bar.sync") == 0);
}

}  // namespace
