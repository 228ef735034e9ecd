#pragma once

#include "formats/imported.hpp"
#include "formats/scenario_file.hpp"

namespace scalecast {

/// Puts a scenario together from the user's files and settings, and marks what it had to assume.
class Draft {
 public:
  /// The scenario will be written to `path`, and names other files from there.
  explicit Draft(std::string path) : path_(std::move(path)) {}

  /// Throws an InputError for a second model, cluster, trace or all-reduce log.
  void add_file(const std::string& file, Imported imported);
  /// It wins over the files.
  void add_setting(Setting setting) { settings_.push_back(std::move(setting)); }
  void add_speed_of_one_device(double samples_per_second) { speed_ = samples_per_second; }

  struct Result {
    std::string scenario;
    std::string profile_path, profile;  ///< Empty unless a file gave something that a profile holds.
    Names notes;
  };
  /// Throws an InputError if the scenario would not run.
  Result finish() &&;

 private:
  void merge(const Node& block, const std::string& prefix, const Imported& from);
  void put(const std::string& key, Node value, const std::string& comment);
  void leave_to_instance(const std::string& block);
  void assume(const std::string& key, const std::string& value, const std::string& why);
  void model_from_step(const Imported& trace);
  void observe(const std::string& key, Node value, Node workers, bool alone);
  void observe_all(const Imported* trace, Node workers);
  void fill_gaps();
  std::string written(const Node& block, const std::string& prefix, size_t indent) const;

  std::string path_;
  std::vector<std::pair<std::string, Imported>> files_;
  Settings settings_;
  std::optional<double> speed_;
  Node document_;
  std::map<std::string, std::string> comments_;
  Names notes_;
};

}  // namespace scalecast
