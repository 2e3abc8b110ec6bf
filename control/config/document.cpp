#include "control/config/document.hpp"

#include <fmt/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <optional>
#include <sstream>

#include "base/setup_error.hpp"
#include "base/text.hpp"
#include "base/text_file.hpp"

namespace sumbox {
namespace {

constexpr size_t kMaxDepth = 32;
constexpr size_t kMaxExpandedBytes = 4 * kMiB;

Mistake invalid_yaml(int line, const std::string& problem) {
  return {line, "", "not valid YAML: " + problem};
}

// Builds the tree from the parser's events. An alias shares its anchor's node, but counts against
// the limits as a copy would.
class TreeBuilder : public YAML::EventHandler {
 public:
  explicit TreeBuilder(std::deque<YamlNode>& nodes) : nodes_(nodes) {}

  int latest_line() const { return line_; }
  int innermost_line() const { return open_.empty() ? line_ : open_.back().node->line; }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // yaml-cpp answers a stray comma with empty documents for ever.
    if (mark.pos == document_start_) throw invalid_yaml(mark.line + 1, "remove the stray comma");
    document_start_ = mark.pos;
    anchors_.clear();
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (!open_.empty()) finish(start(YamlNode::Kind::nothing, mark, "?", anchor));
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    Subtree scalar = start(YamlNode::Kind::scalar, mark, tag, anchor);
    scalar.node->text = value;
    scalar.bytes += value.size();
    finish(scalar);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    line_ = mark.line + 1;
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) fail(mark, "this alias is inside its own anchor; move it out");
    finish(found->second);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open_.push_back(start(YamlNode::Kind::list, mark, tag, anchor));
  }
  void OnSequenceEnd() override { close(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open_.push_back(start(YamlNode::Kind::map, mark, tag, anchor));
  }
  void OnMapEnd() override { close(); }

 private:
  struct Subtree {
    YamlNode* node;
    YAML::anchor_t anchor;
    size_t bytes = 1;
    size_t depth = 1;
  };

  [[noreturn]] static void fail(const YAML::Mark& mark, const std::string& problem) {
    throw Mistake{mark.line + 1, "", problem};
  }

  static bool is_ordinary(const std::string& tag) {
    for (const char* type : {"str", "int", "float", "bool", "seq", "map", "merge"}) {
      if (tag == std::string("tag:yaml.org,2002:") + type) return true;
    }
    return tag == "?" || tag == "!" || tag.empty();
  }

  Subtree start(YamlNode::Kind kind, const YAML::Mark& mark, const std::string& tag,
                YAML::anchor_t anchor) {
    line_ = mark.line + 1;
    if (open_.empty() && !nodes_.empty()) {
      fail(mark, "a second YAML document starts here; keep one, and check the indentation");
    }
    if (!is_ordinary(tag)) fail(mark, "YAML tags are not read; quote a value that starts with !");
    check_depth(1);
    return {&nodes_.emplace_back(YamlNode{kind, line_}), anchor};
  }

  void close() {
    const Subtree done = open_.back();
    open_.pop_back();
    finish(done);
  }

  void finish(Subtree child) {
    if (child.anchor != YAML::NullAnchor) anchors_.emplace(child.anchor, child);
    if (open_.empty()) return;
    check_depth(child.depth);

    Subtree& parent = open_.back();
    auto& siblings = parent.node->children;
    const bool is_value = parent.node->kind == YamlNode::Kind::map && siblings.size() % 2 == 1;
    if (is_value && siblings.back()->text == "token") child.node->secret = true;
    siblings.push_back(child.node);
    parent.depth = std::max(parent.depth, child.depth + 1);
    parent.bytes += child.bytes;
    if (parent.bytes > kMaxExpandedBytes) {
      throw Mistake{line_, "",
                    fmt::format("aliases expand the file to more than {}; use fewer",
                                size_to_string(kMaxExpandedBytes))};
    }
  }

  void check_depth(size_t added) const {
    if (open_.size() + added <= kMaxDepth) return;
    throw Mistake{line_, "", fmt::format("nested more than {} deep; flatten it", kMaxDepth)};
  }

  std::deque<YamlNode>& nodes_;
  std::vector<Subtree> open_;
  std::map<YAML::anchor_t, Subtree> anchors_;
  int line_ = 1;
  int document_start_ = -1;
};

// yaml-cpp takes some control characters for the end of the file, and would drop the rest.
std::string checked_text(std::string_view bytes) {
  if (bytes.size() > kMaxConfigBytes) {
    throw Mistake{1, "", "the file is larger than " + size_to_string(kMaxConfigBytes)};
  }
  std::string text;
  try {
    text = normalized_text(bytes);
  } catch (const SetupError& error) {
    throw Mistake{1, "", error.what()};
  }
  int line = 1;
  for (const unsigned char c : text) {
    if (c == '\n') ++line;
    if (c < ' ' && c != '\n' && c != '\t') {
      throw Mistake{line, "", "there is a control character; save the file as plain UTF-8 text"};
    }
  }
  return text;
}

// What an editor hides or a web page adds is the likeliest cause of an error on its line, or on the
// next. yaml-cpp's own words for it do not help.
std::optional<Mistake> find_pasting_mistake(const std::string& text, int error_line) {
  std::istringstream lines(text);
  std::string line;
  for (int number = 1; number <= error_line && std::getline(lines, line); ++number) {
    if (number < error_line - 1) continue;
    const std::string_view content = std::string_view(line).substr(0, line.find('#'));
    const auto mistake = [&](const char* problem) { return invalid_yaml(number, problem); };
    if (trimmed(content).starts_with("```")) return mistake("remove the ``` fence");
    if (content.find("\u00a0") != std::string_view::npos) {
      return mistake("there is a no-break space; type ordinary spaces");
    }
    if (!trimmed(content).empty() && content.find('\t') < content.find_first_not_of(" \t")) {
      return mistake("there is a tab; indent with spaces");
    }
  }
  return std::nullopt;
}

Mistake explain(const YAML::Exception& error, const TreeBuilder& builder, const std::string& text) {
  namespace said = YAML::ErrorMsg;
  // After a colon, yaml-cpp quotes the file, which may be a piece of a token.
  const std::string cause = error.msg.substr(0, error.msg.find(':'));
  const int last_line = 1 + static_cast<int>(std::count(text.begin(), text.end(), '\n'));
  const int line = std::clamp(error.mark.line + 1, 1, last_line);

  if (cause == said::DOC_IN_SCALAR || cause == said::EOF_IN_SCALAR) {
    return invalid_yaml(builder.latest_line(), "a quote here or just below is never closed");
  }
  if (cause == said::END_OF_MAP_FLOW || cause == said::END_OF_SEQ_FLOW) {
    return invalid_yaml(builder.innermost_line(),
                        "this { or [ lacks a comma or its closing bracket");
  }
  if (std::string_view(said::UNKNOWN_ANCHOR).starts_with(cause)) {
    return invalid_yaml(line,
                        "this alias has no anchor; add one, or quote a value that starts with *");
  }
  return find_pasting_mistake(text, line)
      .value_or(invalid_yaml(line, cause + "; line keys up, and quote values with punctuation"));
}

}  // namespace

std::string describe(const Mistake& mistake, const std::filesystem::path& file) {
  return printable(fmt::format("{}:{}: {}{}{}", file.native(), mistake.line, mistake.key,
                               mistake.key.empty() ? "" : ": ", mistake.problem));
}

Document::Document(std::string_view bytes) {
  const std::string text = checked_text(bytes);
  // Without the end marker, yaml-cpp lets an open quote swallow the rest of the file.
  std::istringstream stream(text + "\n...\n");
  TreeBuilder builder(nodes_);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    throw explain(error, builder, text);
  }
  if (nodes_.empty()) throw Mistake{1, "", "the file is empty; start it with version: 1"};
}

}  // namespace sumbox
