#include "formats/draft.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "core/yaml.hpp"

namespace scalecast {
namespace {

namespace fs = std::filesystem;

Node milliseconds(Seconds time) { return Node::scalar(fmt::format("{:.3f}ms", 1e3 * std::max(0.0, time.value))); }

/// What a file supplies that no second file may.
std::string role_of(const Imported& imported) {
  return imported.step                            ? "trace"
         : imported.kind == FileKind::measurement ? imported.format + " output"
                                                  : name_of(imported.kind);
}

bool names_a_model(const Node& document) {
  return std::ranges::any_of(Names{"name", "file", "parameters", "layers"},
                             [&](const std::string& key) { return !document["model"][key].is_null(); });
}

}  // namespace

void Draft::add_file(const std::string& file, Imported imported) {
  for (const auto& [other, earlier] : files_) {
    if (role_of(earlier) == role_of(imported))
      throw InputError({file},
                       fmt::format("{} already gives the {}; name only one", printable(other), role_of(imported)));
  }
  if (imported.model) {
    const fs::path from_scenario = fs::proximate(fs::absolute(file), fs::absolute(path_).parent_path());
    const std::string named =
        fs::path(file).is_absolute() && from_scenario.string().starts_with("..") ? file : from_scenario.string();
    imported.scenario.set("model.file", Node::scalar(named));
    imported.comments["model.file"] =
        fmt::format("{}, {} trainable parameters", imported.format,
                    show_count(static_cast<double>(imported.model->trainable_parameters())));
    imported.notes = imported.model->notes();
  }
  notes_.insert(notes_.end(), imported.notes.begin(), imported.notes.end());
  files_.emplace_back(file, std::move(imported));
}

void Draft::put(const std::string& key, Node value, const std::string& comment) {
  constexpr std::string_view workers = "cluster.workers.";
  const size_t groups = document_.at("cluster.workers").is_list() ? document_.at("cluster.workers").items().size() : 0;
  if (groups > 0 && key.starts_with(workers) && std::isdigit(static_cast<unsigned char>(key[workers.size()])) == 0) {
    // A count is the last group's: the first is the master.
    for (size_t i = key.ends_with(".count") ? groups - 1 : 0; i < groups; ++i)
      document_.set(fmt::format("{}{}.{}", workers, i, key.substr(workers.size())), value);
    return;
  }
  if (key == "model" && value.is_scalar()) return put("model.name", std::move(value), comment);
  document_.set(key, std::move(value));
  comments_[key] = comment;
}

void Draft::merge(const Node& block, const std::string& prefix, const Imported& from) {
  for (const Node::Entry& entry : block.entries()) {
    const std::string key = prefix + entry.key;
    const std::string comment = from.comments.contains(key) ? from.comments.at(key) : "";
    const bool guess = comment.starts_with("assumed") && !document_.at(key).is_null();
    if (entry.value.is_map() && key != "search" && !document_.at(key).is_list()) {
      if (!comment.empty()) comments_[key] = comment;
      merge(entry.value, key + ".", from);
    } else if (!guess) {
      put(key, entry.value, comment);
    }
  }
}

/// Keys that repeat what the instance says would override the next instance that the user tries.
void Draft::leave_to_instance(const std::string& block) {
  const Node& machines = document_.at(block);
  for (size_t i = 0; machines.is_list() && i < machines.items().size(); ++i)
    leave_to_instance(fmt::format("{}.{}", block, i));
  if (machines["instance"].is_null()) return;
  for (const char* key : {".gpus", ".gpu", ".cpus"}) document_.set(block + key, Node());
}

void Draft::assume(const std::string& key, const std::string& value, const std::string& why) {
  if (document_.at(key).is_null()) put(key, Node::scalar(value), "assumed: " + why);
}

/// Each all-reduce becomes a layer, timed so that its gradient is ready when it was in the trace.
void Draft::model_from_step(const Imported& trace) {
  const std::vector<TracedStep::Bucket>& buckets = trace.step->buckets;
  Node layers = Node::list();
  const Seconds step = trace.step->time;
  for (size_t i = buckets.size(); i-- > 0;) {
    // Before the first bucket come the whole forward pass and the start of backward.
    const Seconds backward = i > 0 ? buckets[i].ready - buckets[i - 1].ready : Seconds();
    const Seconds rest = step - (buckets.back().ready - buckets[0].ready);
    Node layer = Node::map();
    layer.put("name", Node::scalar(fmt::format("bucket{}", i)));
    layer.put("parameters", Node::scalar(std::to_string(buckets[i].elements)));
    layer.put("forward", milliseconds(rest / static_cast<double>(buckets.size())));
    layer.put("backward", milliseconds(backward));
    layers.append(std::move(layer));
  }
  if (!buckets.empty()) {
    put("model.layers", layers, "one for each all-reduce in the trace; the times include the host's");
    put("training.bucket_size", Node::scalar("0B"), "the layers are the buckets");
    if (buckets[0].size.value < 4.0 * static_cast<double>(buckets[0].elements))
      put("training.wire_precision", Node::scalar("fp16"), "");
    return;
  }
  Node layer = Node::map();
  layer.put("forward", milliseconds(step / 3));
  layer.put("backward", milliseconds(step * 2 / 3));
  layers.append(std::move(layer));
  put("model.layers", layers, "assumed: no parameters; add `parameters`, or nothing will be sent");
  notes_.emplace_back(
      "The trace does not give the model's size, so this predicts one device only. Add a model file or --model to "
      "predict a cluster.");
}

/// The observation names its own machines, so that editing the scenario's does not change what was measured.
void Draft::observe(const std::string& key, Node value, Node workers, bool alone) {
  Node set = Node::map(), observation = Node::map(),
       all = document_["observed"].is_list() ? document_["observed"] : Node::list();
  set.put("cluster.workers", std::move(workers));
  set.put("cluster.servers", Node());
  set.put("training.strategy", Node::scalar(alone ? "single" : "allreduce"));
  set.put("training.batch_size", document_.at("training.batch_size"));
  observation.put(key, std::move(value));
  observation.put("set", std::move(set));
  all.append(std::move(observation));
  document_.set("observed", std::move(all));
}

void Draft::fill_gaps() {
  const auto traced = std::ranges::find_if(files_, [](const auto& file) { return file.second.step.has_value(); });
  const Imported* trace = traced == files_.end() ? nullptr : &traced->second;
  if (!names_a_model(document_) && trace != nullptr) model_from_step(*trace);
  if (!names_a_model(document_)) {
    assume("model.name", "resnet50", "name yours, or give its `file`");
    notes_.emplace_back("No model was given, so resnet50 stands in.");
  }
  assume("training.batch_size", "32", "samples in one device's step");
  const auto first_group = [&]() -> const Node& {
    return document_.at(document_.at("cluster.workers").is_list() ? "cluster.workers.0" : "cluster.workers");
  };
  const bool timed = !document_.at("model.layers").is_null();
  if (!timed && first_group()["gpu"].is_null() && first_group()["instance"].is_null() &&
      to_flow_yaml(first_group()["gpus"]) != "0" && !speed_ && trace == nullptr) {
    assume("cluster.workers.gpu", "V100", "`scalecast list gpus` shows others");
  }
  if (document_.at("cluster.workers").is_list()) return observe_all(trace, first_group());
  assume("cluster.workers.count", "1", "machines that train");
  if (first_group()["instance"].is_null()) {
    assume("cluster.workers.gpus", "1", "in each machine; 0 trains on the CPUs");
    const bool measured = std::ranges::any_of(files_, [](const auto& file) {
      return !file.second.collectives.empty() && file.second.collectives[0].machines > 1;
    });
    if (!measured) assume("cluster.network.bandwidth", "10Gbps", "each machine's link");
  }
  observe_all(trace, first_group());
}

void Draft::observe_all(const Imported* trace, Node workers) {
  if (trace != nullptr) {
    Node traced = trace->scenario.at("cluster.workers");
    const bool alone = traced["count"].as_count() * traced["gpus"].as_count() <= 1 && traced["count"].as_count() == 1;
    if (traced["gpu"].is_null() && traced["gpus"].as_count() > 0) traced.set("gpu", workers["gpu"]);
    observe("step_time", milliseconds(trace->step->time), std::move(traced), alone);
  }
  if (speed_) {
    workers.set("count", Node::scalar("1"));
    observe("samples_per_second", Node::number(*speed_), std::move(workers), true);
  }
}

std::string Draft::written(const Node& block, const std::string& prefix, size_t indent) const {
  std::string text;
  for (const Node::Entry& entry : block.entries()) {
    const std::string key = prefix + entry.key, margin(indent, ' ');
    const Node& value = entry.value;
    const bool nested = value.is_map() && !value.entries().empty();
    const bool listed = value.is_list() && !std::ranges::all_of(value.items(), &Node::is_scalar);
    const std::string line = margin + entry.key + ":" + (nested || listed ? "" : " " + to_flow_yaml(value));
    const std::string comment = comments_.contains(key) ? comments_.at(key) : "";
    text += comment.empty() ? line + "\n" : fmt::format("{:<28}  # {}\n", line, comment);
    if (nested) text += written(value, key + ".", indent + 2);
    for (size_t i = 0; listed && i < value.items().size(); ++i)
      text += margin + "  - " + to_flow_yaml(value.items()[i]) + "\n";
  }
  return text;
}

Draft::Result Draft::finish() && {
  Result result;
  // A measurement's machines give way to a cluster file's.
  std::ranges::stable_sort(files_, std::greater(), [](const auto& file) { return file.second.kind; });
  for (const auto& [file, imported] : files_) {
    merge(imported.scenario, "", imported);
    if (imported.collectives.empty()) continue;
    result.profile_path = fs::path(path_).replace_extension(".profile.json").string();
    result.profile =
        to_json(Profile{.hardware = "the machines of an nccl-tests run", .collectives = imported.collectives});
    put("profile", Node::scalar(fs::path(result.profile_path).filename().string()), "the all-reduce times");
  }
  for (const Setting& setting : settings_) {
    if (setting.key.ends_with(".instance")) put(setting.key, setting.value, "");
  }
  for (const char* block : {"cluster.workers", "cluster.servers"}) leave_to_instance(block);
  for (const Setting& setting : settings_) put(setting.key, setting.value, "");
  fill_gaps();

  Node ordered = Node::map();
  for (const char* key : {"model", "training", "cluster", "profile", "observed"}) ordered.set(key, document_[key]);
  for (const Node::Entry& entry : document_.entries()) ordered.set(entry.key, entry.value);
  result.scenario = "# Check the lines marked \"assumed\". docs/scenario.md lists every key.\n";
  for (const std::string& note : notes_) result.scenario += "# " + printable(note) + "\n";
  result.scenario += written(ordered, "", 0);
  result.notes = std::move(notes_);
  const ScenarioFile check = ScenarioFile::parse(result.scenario, path_);
  const Scenario scenario = check.resolve();
  check.observations();
  if (scenario.model->timed() && scenario.model->trainable_parameters() == 0 && scenario.cluster.worker_count() > 1) {
    throw InputError("the trace does not give the model's size; add a model file or --model");
  }
  return result;
}

}  // namespace scalecast
