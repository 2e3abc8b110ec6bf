// A report is a struct whose members are declared with SUMBOX_FIELD, and that declaration is its
// field table: the JSON, the growth between two reports, a pool's sums and the metrics all follow
// from it. So a new counter takes one line, beside the code that fills it in:
//
//   SUMBOX_FIELD(uint64_t, naps, kCounter, Pooled::sum, Metric{"naps_total", "Naps taken."}) = 0;
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/fields.hpp"

namespace sumbox {

using Counts = std::map<std::string, uint64_t>;

// What may follow a field's name, in any order.
enum FieldFlag : uint8_t {
  kCounter,      // it only grows, so two reports can be subtracted
  kNullIfEmpty,  // in JSON
};

// How the values of a pool's boxes become one. A pool's entry lists its fields in this order.
enum class Pooled : uint8_t {
  key,     // entries that agree in all of these are about the same thing
  agreed,  // null if they differ
  sum,     // null if one is null, which stands for unlimited or unknown
  largest,
  agreed_text,  // "mixed" if they differ
  left_out,
};

struct Metric {
  const char* name = nullptr;  // without "sumbox_"
  const char* help = nullptr;
  const char* label = nullptr;  // for the keys of Counts
};

struct FieldInfo {
  template <class... Traits>
  constexpr FieldInfo(const char* name, Traits... traits) : key(name) {
    (set(traits), ...);
  }

  const char* key;  // a Rate's gets "_bits_per_second" added
  bool is_counter = false;
  bool is_null_if_empty = false;
  Pooled pool = Pooled::left_out;
  Metric metric;

 private:
  constexpr void set(FieldFlag flag) { (flag == kCounter ? is_counter : is_null_if_empty) = true; }
  constexpr void set(Pooled rule) { pool = rule; }
  constexpr void set(Metric given) { metric = given; }
  constexpr void set(JsonKey given) { key = given.text; }
};

}  // namespace sumbox
