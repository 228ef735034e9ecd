// Opens a file, and finds the reader for its content.

#include "formats/imported.hpp"

#include <boost/iostreams/filter/gzip.hpp>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/json.hpp"
#include "core/yaml.hpp"
#include "formats/measured_model.hpp"
#include "formats/readers.hpp"
#include "scenario/layers.hpp"

namespace scalecast {
namespace {

using namespace formats;

constexpr Bytes largest_text = mib(16), largest_stream = gib(8);

/// A file's bytes, decompressed if they are gzip. A failure ends the stream, and `check` then reports it.
class FileBytes : public std::streambuf {
 public:
  explicit FileBytes(const std::string& path) : path_(path) {
    if (file_.open(path, std::ios::in | std::ios::binary) == nullptr)
      throw InputError({path}, std::string("cannot read: ") + std::strerror(errno));
    if (std::error_code ignored; std::filesystem::is_directory(path, ignored))
      throw InputError({path}, "is a folder; name a file");
  }

  /// The first block, before anything is consumed.
  std::string_view head() {
    sgetc();
    return {gptr(), egptr()};
  }

  std::string rest(Bytes limit) {
    std::string content;
    for (; sgetc() != EOF; setg(egptr(), egptr(), egptr())) {
      content.append(gptr(), egptr());
      if (static_cast<double>(content.size()) > limit.value)
        throw InputError({path_}, "larger than the limit of " + show(limit) + " for a text file");
    }
    check();
    return content;
  }

  void check() const {
    if (!failure_.empty()) throw InputError({path_}, failure_);
  }

 protected:
  int_type underflow() override {
    if (!failure_.empty()) return EOF;
    std::streamsize got = 0;
    try {
      got = std::max<std::streamsize>(0, read_block());
    } catch (const boost::iostreams::gzip_error&) {
      failure_ = "the gzip data is damaged or cut short";
    } catch (const std::ios::failure& error) {
      failure_ = "cannot read: " + error.code().message();
    }
    if ((total_ += Bytes(static_cast<double>(got))) > largest_stream)
      failure_ = "larger than the limit of " + show(largest_stream) + ", decompressed";
    if (got == 0) return EOF;
    setg(block_.get(), block_.get(), block_.get() + got);
    return traits_type::to_int_type(block_[0]);
  }

 private:
  static constexpr int block_size = 1 << 18;
  static constexpr char gzip_first_byte = 0x1F;  // No text or ONNX file starts with it.

  std::streamsize read_block() {
    if (total_ == Bytes() && file_.sgetc() == gzip_first_byte) gzip_.emplace();
    return gzip_ ? gzip_->read(file_, block_.get(), block_size) : file_.sgetn(block_.get(), block_size);
  }

  std::string path_, failure_;
  std::filebuf file_;
  std::optional<boost::iostreams::gzip_decompressor> gzip_;
  std::unique_ptr<char[]> block_ = std::make_unique_for_overwrite<char[]>(block_size);
  Bytes total_;
};

bool starts_as_json(std::string_view text) { return trim(text).starts_with('{') || trim(text).starts_with('['); }

bool has_trace_keys(std::string_view text) {
  return contains(text, "\"traceEvents\"") || contains(text, "\"distributedInfo\"") || contains(text, "\"ph\"");
}

Reading read_layers(const Node& document, const Source& source) {
  if (document["layers"].is_null()) return {};
  return Imported{FileKind::model, "scalecast layers", model_from_layer_file(document, source.stem())};
}

/// `iperf3 --json-stream` writes the parts of its report one to a line.
Node join_json_lines(const std::string& text, const std::string& file) {
  Node report = Node::map({file});
  for (const std::string& line : split(text, '\n')) {
    if (trim(line).empty()) continue;
    const Node event = parse_json(line, file);
    if (among(text_of(event["event"]), "start end error")) report.put(event["event"].text(), event["data"]);
  }
  return report;
}

std::vector<Node> parse_documents(const std::string& text, const std::string& file) {
  if (trim(text).starts_with("{\"event\"")) return {join_json_lines(text, file)};
  if (!starts_as_json(text)) return parse_yaml_documents(text, file);
  try {
    return {parse_json(text, file)};
  } catch (const InputError& not_json) {
    try {
      return parse_yaml_documents(text, file);  // It takes trailing commas, single quotes and NaN.
    } catch (const InputError&) {
      throw not_json;
    }
  }
}

Reading read_documents(const std::string& text, const Source& source) {
  for (const Node& document : parse_documents(text, source.path)) {
    for (const auto reader : {read_measured_model, read_keras, read_ml_engine, read_vertex, read_kubeflow,
                              read_tf_config, read_iperf, read_hugging_face, read_layers, read_skypilot}) {
      if (Reading reading = reader(document, source)) return reading;
    }
    if (!document["model"].is_null() && !document["training"].is_null()) {
      throw InputError("this is already a scenario; give it to `simulate` or `choose`");
    }
  }
  return {};
}

/// JSON inside a shell command or a log. Blank lines stand in for what came before, so that errors name true lines.
Reading read_embedded_json(const std::string& text, const Source& source) {
  const size_t first = text.find('{'), last = text.rfind('}');
  if (first == std::string::npos || last == std::string::npos || last < first) return {};
  const std::string inner =
      std::string(std::count(text.begin(), text.begin() + first, '\n'), '\n') + text.substr(first, last - first + 1);
  try {
    parse_json(inner, source.path);
  } catch (const InputError&) {
    return {};
  }
  return read_documents(inner, source);
}

/// Empties the lines of a Markdown fence around pasted text.
std::string without_fences(const std::string& text) {
  if (!trim(text).starts_with("```")) return text;
  Names lines = split(text, '\n');
  for (std::string& line : lines) {
    if (line.starts_with("```")) line.clear();
  }
  return join(lines, "\n");
}

Imported read_any_text(const std::string& text, const Source& source) {
  if (trim(text).empty()) throw InputError("the file is empty");
  if (starts_as_json(text) && has_trace_keys(text)) {
    std::stringbuf stream(text);
    return read_trace(stream, source);
  }
  for (const auto reader : {read_summary, read_nccl_tests, read_topology}) {
    if (Reading reading = reader(text, source)) return std::move(*reading);
  }
  Reading reading;
  try {
    reading = read_documents(text, source);
  } catch (const InputError&) {
    reading = read_embedded_json(text, source);
    if (!reading) throw;
  }
  if (!reading) reading = read_embedded_json(text, source);
  if (!reading) throw InputError("not a model, cluster or measurement in a known format; docs/importing.md lists them");
  return std::move(*reading);
}

Imported read_any(FileBytes& bytes, const Source& source) {
  const std::string_view head = bytes.head();
  if (head.starts_with('\x08')) return read_onnx(bytes, source);  // The tag of ONNX's first field.
  if (head.starts_with("version https://git-lfs"))
    throw InputError("this is a Git LFS pointer; `git lfs pull` fetches the file");
  if (head.starts_with("PK\x03\x04") || head.starts_with("\x89HDF") || head.starts_with('\x80') ||
      head.substr(std::min<size_t>(head.size(), 7)).starts_with(std::string_view("\0{\"", 3))) {
    throw InputError("this looks like a checkpoint; export ONNX, or give the model's config.json or printed summary");
  }
  // A trace can be too large to hold, so it is streamed. That needs UTF-8, in which its keys show in the raw bytes.
  if (has_trace_keys(head) && starts_as_json(decode_text(head))) return read_trace(bytes, source);
  return read_any_text(without_fences(decode_text(bytes.rest(largest_text))), source);
}

}  // namespace

Imported import_file(const std::string& path, Count sequence_length) {
  FileBytes bytes(path);
  try {
    Imported imported = read_any(bytes, {path, sequence_length});
    bytes.check();
    return imported;
  } catch (const InputError& error) {
    bytes.check();  // A failed read is the cause of whatever the reader then saw.
    throw error.at({path});
  }
}

}  // namespace scalecast
