#include "core/yaml.hpp"

#include <fmt/core.h>
#include <yaml-cpp/emitter.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <optional>
#include <sstream>

#include "core/encoding.hpp"
#include "core/files.hpp"
#include "core/text.hpp"

namespace scalecast {
namespace {

constexpr Bytes largest_text = mib(16);
constexpr size_t deepest = 64;
constexpr size_t most_values = 500'000;
constexpr size_t most_keys = 2'000;
constexpr size_t most_expanded_text = size_t{64} << 20;

/// Builds our tree from the parser's events, so that limits apply before anything large exists.
class TreeBuilder : public YAML::EventHandler {
 public:
  explicit TreeBuilder(std::string file) : file_(std::move(file)) {}

  std::vector<Node> documents;

  void OnDocumentStart(const YAML::Mark& mark) override {
    // At a comma outside brackets the parser starts empty documents without end.
    if (mark.pos == last_start_) throw InputError(place(mark), "not valid YAML: a stray comma or bracket");
    last_start_ = mark.pos;
    spend({1, 0, 0}, place(mark));
  }
  void OnDocumentEnd() override { anchors_.clear(); }
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    Node node;
    node.place_at(place(mark));
    spend({1, 0, 0}, node.position());
    finish({std::move(node), {1, 0, 0}}, anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) throw InputError(place(mark), "an alias refers to a value that contains it");
    spend(found->second.cost, place(mark));
    finish(found->second, YAML::NullAnchor);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    const Cost cost{1, value.size(), 0};
    spend(cost, place(mark));
    // yaml-cpp turns the escapes \_ and \N into lone bytes, which are not UTF-8. Plain scalars ("?") have no escapes.
    finish({Node::scalar(tag == "?" ? value : valid_utf8(value), place(mark), tag == "!"), cost}, anchor);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(Node::list(place(mark)), anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(Node::map(place(mark)), anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

  Position place(const YAML::Mark& mark) const { return {file_, mark.line + 1, mark.column + 1}; }

 private:
  struct Cost {
    size_t values, text, depth;
  };
  struct Built {
    Node node;
    Cost cost;
  };
  struct Open {
    Built built;
    YAML::anchor_t anchor;
    std::optional<Node> key;
    std::vector<Node> merges;
  };

  void spend(const Cost& cost, const Position& where) {
    spent_.values += cost.values;
    spent_.text += cost.text;
    if (spent_.values > most_values || spent_.text > most_expanded_text) {
      throw InputError(where, fmt::format("past the limit of {} values or 64 MiB, aliases expanded", most_values));
    }
    if (open_.size() + cost.depth > deepest) {
      throw InputError(where, fmt::format("nested deeper than the limit of {} levels", deepest));
    }
  }

  void open(Node node, YAML::anchor_t anchor) {
    spend({1, 0, 1}, node.position());
    open_.push_back({{std::move(node), {1, 0, 1}}, anchor});
  }

  void close() {
    Open done = std::move(open_.back());
    open_.pop_back();
    for (const Node& source : done.merges) {
      for (const Node::Entry& entry : source.entries()) {
        if (find_entry(done.built.node, entry.key) == nullptr) add_entry(done.built.node, entry);
      }
    }
    finish(std::move(done.built), done.anchor);
  }

  static const Node::Entry* find_entry(const Node& map, const std::string& key) {
    const auto found = std::ranges::find(map.entries(), key, &Node::Entry::key);
    return found == map.entries().end() ? nullptr : &*found;
  }

  static void add_entry(Node& map, Node::Entry entry) {
    if (map.entries().size() >= most_keys) map.fail(fmt::format("more than the limit of {} keys", most_keys));
    map.put(entry.key, std::move(entry.value), entry.key_position);
  }

  void finish(Built built, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = built;
    if (open_.empty()) {
      if (!built.node.is_null()) documents.push_back(std::move(built.node));
      return;
    }
    Open& parent = open_.back();
    Cost& cost = parent.built.cost;
    cost = {cost.values + built.cost.values, cost.text + built.cost.text, std::max(cost.depth, built.cost.depth + 1)};
    if (parent.built.node.is_list()) {
      parent.built.node.append(std::move(built.node));
    } else if (!parent.key) {
      if (!built.node.is_scalar()) built.node.fail("a key must be plain text");
      parent.key = std::move(built.node);
    } else {
      add_value(parent, std::move(built.node));
      parent.key.reset();
    }
  }

  static void add_value(Open& parent, Node value) {
    const std::string& key = parent.key->text();
    if (key == "<<" && !parent.key->is_quoted()) {
      const std::vector<Node> sources = value.is_list() ? value.items() : std::vector<Node>{value};
      parent.merges.insert(parent.merges.end(), sources.begin(), sources.end());
    } else if (const Node::Entry* first = find_entry(parent.built.node, key)) {
      parent.key->fail(
          fmt::format("repeated key {}; it is first set on line {}", quote(key), first->key_position.line));
    } else {
      add_entry(parent.built.node, {key, std::move(value), parent.key->position()});
    }
  }

  std::string file_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Built> anchors_;
  Cost spent_{};
  int last_start_ = -1;
};

/// The scanner reads ahead to the end of a bracketed value before it reports anything, so brackets are checked first.
void refuse_vast_brackets(const std::string& text, const std::string& file) {
  size_t depth = 0, values = 0;
  int line = 1;
  for (const char c : text) {
    if (c == '\n') ++line;
    if (c == '[' || c == '{') ++depth;
    if ((c == ']' || c == '}') && depth > 0) --depth;
    if (c == ',' && depth > 0 && ++values > most_values)
      throw InputError({file, line}, fmt::format("past the limit of {} values", most_values));
    if (depth > 50 * deepest) {
      throw InputError({file, line}, fmt::format("nested deeper than the limit of {} levels", deepest));
    }
  }
}

void emit(YAML::Emitter& out, const Node& node) {
  if (node.is_null()) {
    out << YAML::Null;
  } else if (node.is_scalar()) {
    if (node.is_quoted()) out << YAML::DoubleQuoted;
    out << node.text();
  } else if (node.is_list()) {
    if (std::ranges::all_of(node.items(), &Node::is_scalar)) out << YAML::Flow;
    out << YAML::BeginSeq;
    for (const Node& item : node.items()) emit(out, item);
    out << YAML::EndSeq;
  } else {
    if (node.entries().empty()) out << YAML::Flow;
    out << YAML::BeginMap;
    for (const Node::Entry& entry : node.entries()) {
      out << YAML::Key << entry.key << YAML::Value;
      emit(out, entry.value);
    }
    out << YAML::EndMap;
  }
}

}  // namespace

std::vector<Node> parse_yaml_documents(const std::string& text, const std::string& file) {
  if (static_cast<double>(text.size()) > largest_text.value)
    throw InputError({file}, "larger than the limit of 16 MiB");
  if (text.find('\0') != std::string::npos) throw InputError({file}, "not a text file");
  refuse_vast_brackets(text, file);
  // The parser takes an unclosed quote to run to the end of the text, unless a document marker stops it.
  std::istringstream stream(text + (text.ends_with('\n') ? "...\n" : "\n...\n"));
  TreeBuilder builder(file);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    const bool unclosed = error.msg == YAML::ErrorMsg::DOC_IN_SCALAR;
    Position where = builder.place(error.mark);
    where.line = std::min(where.line, static_cast<int>(std::ranges::count(trim(text), '\n')) + 1);
    if (const size_t tab = text.find("\n\t"); tab != std::string::npos) {
      const int line = static_cast<int>(std::ranges::count(text.substr(0, tab), '\n')) + 2;
      if (line <= where.line + 1) throw InputError({file, line, 1}, "not valid YAML: indent with spaces, not tabs");
    }
    throw InputError(where, "not valid YAML: " + (unclosed ? "a quote is never closed" : printable(error.msg)));
  }
  return std::move(builder.documents);
}

Node parse_yaml(const std::string& text, const std::string& file) {
  std::vector<Node> documents = parse_yaml_documents(text, file);
  if (documents.size() > 1) documents[1].fail("a second document starts here; the file must hold one");
  return documents.empty() ? Node() : std::move(documents[0]);
}

Node read_yaml(const std::string& path) { return parse_yaml(read_text(path, largest_text), path); }

std::string to_yaml(const Node& node) {
  YAML::Emitter out;
  emit(out, node);
  return std::string(out.c_str()) + "\n";
}

std::string to_flow_yaml(const Node& node) {
  if (node.is_null()) return "null";
  YAML::Emitter out;
  out.SetSeqFormat(YAML::Flow);
  out.SetMapFormat(YAML::Flow);
  emit(out, node);
  return out.c_str();
}

}  // namespace scalecast
