// A report is a struct whose members are declared with SUMBOX_FIELD, and that declaration is its
// field table: the JSON, the growth between two reports, a pool's sums and the metrics all follow
// from it. So a new counter takes one line, beside the code that fills it in:
//
//   SUMBOX_FIELD(uint64_t, naps, kCounter, Pooled::sum, Metric{"naps_total", "Naps taken."}) = 0;
#pragma once

#include <cstdint>
#include <map>
#include <string>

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

struct JsonKey {
  const char* text;  // by default the member's name. A Rate's gets "_bits_per_second" added.
};

struct FieldInfo {
  template <class... Traits>
  constexpr explicit FieldInfo(const char* name, Traits... traits) : key(name) {
    (set(traits), ...);
  }

  const char* key;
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

// C++20 cannot list a struct's members. So each field declares an overload of next_field() for its
// line of the source. A SourceLine converts to every later one, and overload resolution prefers the
// nearest: next_field(SourceLine<N>) is the first field from line N on.
inline constexpr int kLastFieldLine = 250;
template <int N>
struct SourceLine : SourceLine<N + 1> {};
template <>
struct SourceLine<kLastFieldLine> {};

template <int N, class Member>
struct FieldAt {
  static_assert(N < kLastFieldLine, "raise kLastFieldLine");
  static constexpr int kLine = N;
  FieldInfo field;
  Member member;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and a member's name
#define SUMBOX_FIELD(Type, name, ...)                                                   \
  template <class Self>                                                                 \
  static constexpr auto next_field(SourceLine<__LINE__>) {                              \
    return FieldAt<__LINE__, Type Self::*>{FieldInfo(#name __VA_OPT__(, ) __VA_ARGS__), \
                                           &Self::name};                                \
  }                                                                                     \
  Type name
// NOLINTEND(bugprone-macro-parentheses)

template <class T, int From = 0>
concept HasFields = requires {
  T::template next_field<T>(SourceLine<From>());
};

// Calls visit(const FieldInfo&, pointer to the member) for each field of T, in order.
template <class T, int From = 0, class Visit>
void for_each_field(const Visit& visit) {
  if constexpr (HasFields<T, From>) {
    const auto next = T::template next_field<T>(SourceLine<From>());
    visit(next.field, next.member);
    for_each_field<T, decltype(next)::kLine + 1>(visit);
  }
}

}  // namespace sumbox
