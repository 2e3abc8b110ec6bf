#include "worker/core/local/blocks.hpp"

#include <doctest/doctest.h>

#include <set>
#include <vector>

namespace sumbox {
namespace {

// One letter for each rank's server.
Blocks blocks_of(std::string_view letters) {
  std::vector<std::string> servers;
  for (const char letter : letters) servers.emplace_back(1, letter);
  return find_blocks(servers);
}

// The pairwise fold, written out: "((0 1) 2)".
std::string tree_of(std::vector<std::string> level) {
  while (level.size() > 1) {
    std::vector<std::string> above;
    for (size_t i = 0; i < level.size(); i += 2) {
      above.push_back(i + 1 < level.size() ? "(" + level[i] + " " + level[i + 1] + ")" : level[i]);
    }
    level = above;
  }
  return level[0];
}

std::string tree_by_blocks(const Blocks& blocks) {
  std::vector<std::string> results;
  for (uint32_t block = 0; block < blocks.count(); ++block) {
    std::vector<std::string> members(blocks.members_of(block));
    uint32_t rank = blocks.first_of(block);
    for (std::string& member : members) member = std::to_string(rank++);
    results.push_back(tree_of(members));
  }
  return tree_of(results);
}

bool has_block_on_two_servers(std::string_view letters, size_t width) {
  for (size_t first = 0; first < letters.size(); first += width) {
    const std::string_view block = letters.substr(first, width);
    if (std::set(block.begin(), block.end()).size() > 1) return true;
  }
  return false;
}

TEST_CASE("common layouts get the widest aligned blocks") {
  CHECK(blocks_of("aaaabbbb").width == 4);
  CHECK(blocks_of("aaaabbb").width == 4);
  CHECK(blocks_of("aabbbb").width == 2);
  CHECK(blocks_of("aaaaaabbbbbb").width == 2);
  CHECK(blocks_of("aabbaabb").width == 2);
  CHECK(blocks_of("aaabbb").width == 1);
  CHECK(blocks_of("abab").width == 1);
  CHECK(blocks_of("aaaaa").count() == 1);
  CHECK(blocks_of(std::string(1024, 'a')).width == Blocks::kMaxWidth);
}

TEST_CASE("every layout of up to 12 ranks on two servers keeps the flat tree") {
  for (uint32_t ranks = 1; ranks <= 12; ++ranks) {
    const std::string flat = tree_by_blocks({.ranks = ranks, .width = 1});
    for (uint32_t bits = 0; bits < 1U << ranks; ++bits) {
      std::string letters;
      for (uint32_t rank = 0; rank < ranks; ++rank) letters += "ab"[bits >> rank & 1];
      CAPTURE(letters);
      const Blocks blocks = blocks_of(letters);
      REQUIRE(tree_by_blocks(blocks) == flat);
      REQUIRE(!has_block_on_two_servers(letters, blocks.width));
      REQUIRE((blocks.count() == 1 || has_block_on_two_servers(letters, 2 * blocks.width)));
    }
  }
}

TEST_CASE("blocks of three would change the tree") {
  CHECK(tree_by_blocks({.ranks = 6, .width = 3}) != tree_by_blocks({.ranks = 6, .width = 1}));
}

TEST_CASE("the ranks of a short block share out all slices") {
  const Blocks blocks = blocks_of("aaaabbb");
  std::vector<uint32_t> carriers(blocks.slices());
  for (uint32_t slice = 0; slice < blocks.slices(); ++slice) {
    carriers[slice] = blocks.carrier_of(1, slice);
  }
  CHECK(carriers == std::vector<uint32_t>{4, 5, 6, 4});
}

}  // namespace
}  // namespace sumbox
