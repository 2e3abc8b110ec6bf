// A struct whose members are declared with SUMBOX_FIELD can list them, so that its JSON and the
// like follow from that one declaration:
//
//   SUMBOX_FIELD(uint32_t, shard, JsonKey{"part"}) = 0;
//
// What follows the name are the field's traits, whose meaning is up to whoever lists the fields.
#pragma once

#include <tuple>

namespace sumbox {

struct JsonKey {
  const char* text;  // by default the member's name
};

// C++20 cannot list a struct's members. So each field declares an overload of next_field() for its
// line of the source. A SourceLine converts to every later one, and overload resolution prefers the
// nearest: next_field(SourceLine<N>) is the first field from line N on.
inline constexpr int kLastFieldLine = 300;
template <int N>
struct SourceLine : SourceLine<N + 1> {};
template <>
struct SourceLine<kLastFieldLine> {};

template <int N, class Member, class Description>
struct FieldAt {
  static_assert(N < kLastFieldLine, "raise kLastFieldLine");
  static constexpr int kLine = N;
  Member member;
  Description description;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and a member's name
#define SUMBOX_FIELD(Type, name, ...)                                                        \
  template <class Self>                                                                      \
  static constexpr auto next_field(SourceLine<__LINE__>) {                                   \
    const auto description = std::make_tuple(#name __VA_OPT__(, ) __VA_ARGS__);              \
    return FieldAt<__LINE__, Type Self::*, decltype(description)>{&Self::name, description}; \
  }                                                                                          \
  Type name
// NOLINTEND(bugprone-macro-parentheses)

template <class T, int From = 0>
concept HasFields = requires {
  T::template next_field<T>(SourceLine<From>());
};

// Calls visit({name, traits...}, pointer to the member) for each field of T, in order.
template <class T, int From = 0, class Visit>
void for_each_field(const Visit& visit) {
  if constexpr (HasFields<T, From>) {
    const auto next = T::template next_field<T>(SourceLine<From>());
    std::apply([&](auto... parts) { visit({parts...}, next.member); }, next.description);
    for_each_field<T, decltype(next)::kLine + 1>(visit);
  }
}

}  // namespace sumbox
