#include "base/text_file.hpp"

#include <fmt/core.h>
#include <iconv.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <system_error>

#include "base/setup_error.hpp"
#include "base/text.hpp"

namespace sumbox {
namespace {

std::string utf8_from_utf16(std::string wide) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    throw SetupError("this system cannot read UTF-16; save the file as UTF-8");
  }
  const std::unique_ptr<void, int (*)(iconv_t)> closer(converter, iconv_close);

  std::string narrow(2 * wide.size(), '\0');
  char* from = wide.data();
  char* to = narrow.data();
  size_t unread = wide.size();
  size_t room = narrow.size();
  iconv(converter, &from, &unread, &to, &room);
  if (unread != 0) throw SetupError("its UTF-16 is damaged; save the file as UTF-8");
  narrow.resize(narrow.size() - room);
  return narrow;
}

}  // namespace

std::string read_text_file(const std::filesystem::path& file, size_t max_bytes) {
  const std::unique_ptr<FILE, int (*)(FILE*)> stream(std::fopen(file.c_str(), "rbe"), std::fclose);
  // In pieces, since pipes and the files of /proc do not tell their size.
  std::string bytes;
  for (std::array<char, 4 * kKiB> piece; stream && bytes.size() <= max_bytes;) {
    const size_t size = std::fread(piece.data(), 1, piece.size(), stream.get());
    bytes.append(piece.data(), size);
    if (size < piece.size()) break;
  }
  if (!stream || std::ferror(stream.get()) != 0) {
    throw SetupError(std::generic_category().message(errno));
  }
  if (bytes.size() > max_bytes) throw SetupError("it is larger than " + size_to_string(max_bytes));
  return bytes;
}

std::string normalized_text(std::string_view bytes) {
  std::string converted;
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    converted = utf8_from_utf16(std::string(bytes));
    bytes = converted;
  }
  while (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);

  std::string text;
  char previous = '\0';
  for (const char c : bytes) {
    if (c != '\n' || previous != '\r') text += c == '\r' ? '\n' : c;
    previous = c;
  }
  return text;
}

std::string read_token_file(const std::filesystem::path& file) {
  std::error_code error;
  if (std::filesystem::is_other(file, error)) throw SetupError("it is not a regular file");
  return read_text_file(file, kMaxTokenFileBytes);
}

std::string token_in(std::string_view bytes) {
  std::string token(trimmed(normalized_text(bytes)));
  if (token.empty()) throw SetupError("it is empty");
  if (token.size() > kMaxTokenBytes || printable(token) != token) {
    throw SetupError(fmt::format("it is not one line of text of at most {} bytes", kMaxTokenBytes));
  }
  return token;
}

}  // namespace sumbox
