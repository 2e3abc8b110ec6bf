#include "control/config/quantity.hpp"

#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>
#include <span>
#include <string>

#include "base/setup_error.hpp"
#include "base/text.hpp"

namespace sumbox {
namespace {

struct Unit {
  std::string_view name;
  uint64_t factor;
};

constexpr std::array<Unit, 5> kRateUnits = {{{"bit", 1},
                                             {"kbit", 1'000},
                                             {"mbit", 1'000'000},
                                             {"gbit", 1'000'000'000},
                                             {"tbit", 1'000'000'000'000}}};

constexpr std::array<Unit, 10> kSizeUnits = {{{"", 1},
                                              {"b", 1},
                                              {"kib", kKiB},
                                              {"mib", kMiB},
                                              {"gib", kGiB},
                                              {"tib", 1024 * kGiB},
                                              {"kb", 1'000},
                                              {"mb", 1'000'000},
                                              {"gb", 1'000'000'000},
                                              {"tb", 1'000'000'000'000}}};

struct Quantity {
  double number = 0;
  std::string unit;  // in lower case
};

bool is_digit(char c) { return std::isdigit(static_cast<unsigned char>(c)) != 0; }

std::optional<Quantity> split_quantity(std::string_view text) {
  std::string plain = lower_case(trimmed(text));
  if (plain.starts_with('-')) throw SetupError("it cannot be negative");
  if (plain.starts_with('+')) plain.erase(0, 1);
  // from_chars would also take "inf" and "nan".
  if (plain.empty() || (!is_digit(plain[0]) && plain[0] != '.')) return std::nullopt;
  std::erase(plain, '_');
  if (plain[0] == '0' && is_digit(plain[1])) {
    throw SetupError("a leading zero means octal to some YAML tools; remove it");
  }

  const bool hex = plain.starts_with("0x") && plain.find_first_of("-in") == std::string::npos;
  double number = 0;
  const auto [rest, error] =
      std::from_chars(plain.c_str() + (hex ? 2 : 0), plain.c_str() + plain.size(), number,
                      hex ? std::chars_format::hex : std::chars_format::general);
  if (error != std::errc()) return std::nullopt;
  if (*rest == ',') throw SetupError("write numbers without commas, as in 9000 or 2.5");
  return Quantity{number, std::string(trimmed(plain.substr(rest - plain.c_str())))};
}

std::optional<uint64_t> in_base_units(const Quantity& quantity, std::span<const Unit> units) {
  for (const Unit& unit : units) {
    if (unit.name != quantity.unit) continue;
    const double value = quantity.number * static_cast<double>(unit.factor);
    if (value > 1e18) throw SetupError("it is too large; check the unit");
    return std::llround(value);
  }
  return std::nullopt;
}

bool says_unlimited(std::string_view text) { return lower_case(trimmed(text)) == "unlimited"; }

}  // namespace

double parse_number(std::string_view text) {
  const auto quantity = split_quantity(text);
  if (!quantity || !quantity->unit.empty()) throw SetupError("write a plain number");
  return quantity->number;
}

Rate parse_rate(std::string_view text) {
  if (says_unlimited(text)) return Rate::unlimited();
  if (auto quantity = split_quantity(text)) {
    std::string& unit = quantity->unit;
    if (unit.empty() && quantity->number == 0) return {};
    if (unit.ends_with("bps")) {
      throw SetupError("bps means bytes to tc and bits to others; write gbit, mbit or kbit");
    }
    if (unit.ends_with("/s")) unit.resize(unit.size() - 2);
    if (const auto bits = in_base_units(*quantity, kRateUnits)) return {*bits};
  }
  throw SetupError("write a number with kbit, mbit, gbit or tbit, as in 10gbit");
}

uint64_t parse_size(std::string_view text) {
  if (says_unlimited(text)) return UINT64_MAX;
  if (const auto quantity = split_quantity(text)) {
    if (const auto bytes = in_base_units(*quantity, kSizeUnits)) return *bytes;
  }
  throw SetupError("write a number with KiB, MiB, GiB or TiB, as in 2GiB");
}

}  // namespace sumbox
