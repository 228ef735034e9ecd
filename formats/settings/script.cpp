// Launch scripts: Slurm's directives, the flags of torchrun and its kin, and those of the trainer that they start.

#include <fmt/core.h>

#include <algorithm>

#include "formats/pattern.hpp"
#include "formats/readers.hpp"
#include "formats/settings/options.hpp"
#include "formats/settings/shell.hpp"
#include "hardware/catalog.hpp"

namespace scalecast::formats {
namespace {

constexpr size_t longest_script = 1 << 20;

struct Flag {
  std::string name;
  Names values;
};

/// "--name value...", "--name=value" and "-N2", and the "name=value" of Hydra and LLaMA-Factory.
std::vector<Flag> flags_of(const Names& words) {
  static const Pattern long_form(R"(^--([a-z][\w.-]*)(=(.*))?$)"), short_form(R"(^-([a-z])((\d+))?$|^-[a-z])"),
      override(R"(^\+{0,2}([a-z][\w.]*)(=(.*))$)");
  std::vector<Flag> flags;
  bool takes_values = false;
  for (const std::string& word : words) {
    std::optional<Match> found = word.starts_with("--") ? long_form.find(word) : short_form.find(word);
    if (!found && contains(word, "=")) found = override.find(word);
    if (found) {
      takes_values = (*found)[2].empty();
      flags.push_back({std::string((*found)[1]), takes_values ? Names() : Names{std::string((*found)[3])}});
    } else if (takes_values && !word.ends_with(".py") && !contains(word, ">")) {
      flags.back().values.push_back(word);
    } else {
      takes_values = false;
    }
  }
  return flags;
}

/// What Slurm is asked for. A later flag replaces an earlier one, as srun's do those of sbatch.
struct Allocation {
  std::optional<Count> nodes, tasks, tasks_per_node, gpus, gpus_per_node, gpus_per_task, cpus_per_task;
  std::string gpu;

  void read(const Flag& flag) {
    static const Pattern number(R"(^(\d{1,9})(?:-\d+)?$)"), typed(R"((?:^|gpu:)(?:([a-z][\w.-]*):)?(\d{1,9})(?:,|$))");
    if (flag.values.empty()) return;
    const std::string &name = flag.name, &value = flag.values[0];
    for (const auto& [names, field] : {std::pair{"nodes N", &nodes},
                                       {"ntasks n", &tasks},
                                       {"ntasks-per-node tasks-per-node", &tasks_per_node},
                                       {"cpus-per-task c", &cpus_per_task}}) {
      if (among(name, names) && number.occurs_in(value)) *field = number.count_in(value);
    }
    for (const auto& [names, field] :
         {std::pair{"gpus G", &gpus}, {"gres gpus-per-node", &gpus_per_node}, {"gpus-per-task", &gpus_per_task}}) {
      const std::optional<Match> found = among(name, names) ? typed.find(value) : std::nullopt;
      if (found) *field = found->count(2);
      if (found && !(*found)[1].empty()) gpu = (*found)[1];
    }
    if (among(name, "constraint C") && gpu.empty() && Catalog::built_in().find_gpu(value) != nullptr) gpu = value;
  }

  std::optional<Count> each_of_a_node(std::optional<Count> total) const {
    return total && nodes != 0 && *total % nodes.value_or(1) == 0 ? std::optional(*total / nodes.value_or(1))
                                                                  : std::nullopt;
  }
  std::optional<Count> tasks_of_a_node() const { return tasks_per_node ? tasks_per_node : each_of_a_node(tasks); }
  std::optional<Count> gpus_of_a_node() const {
    if (gpus_per_task) return *gpus_per_task * tasks_of_a_node().value_or(1);
    return gpus_per_node ? gpus_per_node : each_of_a_node(gpus);
  }

  ShellVariables variables() const {
    ShellVariables all;
    for (const auto& [names, value] : {std::pair{"SLURM_NNODES SLURM_JOB_NUM_NODES", nodes},
                                       {"SLURM_GPUS_PER_NODE SLURM_GPUS_ON_NODE", gpus_of_a_node()},
                                       {"SLURM_NTASKS_PER_NODE", tasks_of_a_node()},
                                       {"SLURM_NTASKS", nodes && tasks_per_node ? *nodes * *tasks_per_node : tasks}}) {
      for (const std::string& name : value ? words_of(names) : Names()) all.emplace_back(name, std::to_string(*value));
    }
    return all;
  }

  /// The launcher's own flags say what is used of it.
  void put_where_absent(Options& options) const {
    if (nodes) options.put_if_absent("nnodes", *nodes);
    if (gpus_of_a_node() && !options.has("world_size")) options.put_if_absent("nproc_per_node", *gpus_of_a_node());
    if (cpus_per_task) options.put("cpus_per_node", *cpus_per_task * tasks_of_a_node().value_or(1));
    if (!gpu.empty()) options.put_word("gpu_model", gpu);
  }
};

Allocation read_directives(const std::string& text) {
  static const Pattern directive(R"(^\s*#SBATCH\s+([^#]*))");
  Allocation allocation;
  for (const std::string& line : split(text, '\n')) {
    const std::optional<Match> found = directive.find(line);
    for (const Names& words : shell_commands(found ? (*found)[1] : "")) {
      for (const Flag& flag : flags_of(words)) allocation.read(flag);
    }
  }
  return allocation;
}

void put_flag(const Flag& flag, Options& options) {
  static const std::map<std::string, std::string> of_launchers = {{"np", "world_size"},
                                                                  {"devices", "nproc_per_node"},
                                                                  {"training.batch_size", "local_batch_size"},
                                                                  {"use_deepspeed", "deepspeed"}};
  const std::string last = flag.name.substr(flag.name.rfind('.') + 1);
  const std::string name = of_launchers.contains(flag.name) ? of_launchers.at(flag.name)
                           : of_launchers.contains(last)    ? of_launchers.at(last)
                                                            : last;
  const bool is_list =
      among(canonical_name(name), "fsdp targetmodules loratargetmodules modulestosave loramodulestosave");
  // After a switch there may stand a variable that holds more flags.
  const bool is_switch = flag.values.empty() || (flag.values[0] == "$" && among(name, "fp16 bf16 swiglu"));
  std::string value = is_switch ? "true" : is_list ? join(flag.values, " ") : flag.values[0];
  if (canonical_name(name) == "nnodes") value.erase(0, value.find(':') + 1);  // The most of an elastic range.
  if (canonical_name(name) == "nprocpernode" && among(value, "gpu cpu")) return;
  options.put_word(name, value);
}

bool starts_training(const std::string& word) {
  const std::string program = word.substr(word.rfind('/') + 1);
  return program.starts_with("python") || program.ends_with(".py") ||
         among(program,
               "torchrun deepspeed accelerate srun sbatch mpirun mpiexec horovodrun llamafactory-cli axolotl trl");
}

void put_command(const Names& words, Allocation& allocation, Options& options) {
  const auto has = [&](std::string_view name) { return std::ranges::count(words, name) > 0; };
  // Slurm's flags end where the command that it starts begins.
  const auto slurm = std::ranges::find_if(words, [](const std::string& word) { return among(word, "srun sbatch"); });
  const auto started = slurm == words.end() ? words.begin() : std::find_if(slurm + 1, words.end(), starts_training);
  if (started != words.begin() && (*slurm == "sbatch" || !allocation.nodes)) {
    for (const Flag& flag : flags_of({slurm, started})) allocation.read(flag);
  }
  Names rest(started, words.end());
  std::ranges::replace(rest, std::string("-np"), std::string("--np"));
  for (const Flag& flag : flags_of(rest)) {
    put_flag(flag, options);
    if (among(canonical_name(flag.name),
              "tensormodelparallelsize pipelinemodelparallelsize trainiters numattentionheads") &&
        contains(flag.name, "-"))
      options.put_word("trainer_framework", "megatron");
    if (canonical_name(flag.name) == "perdevicetrainbatchsize") {
      options.put_default("optimizer", "adamw");
      options.put_default("trainer_framework", "pytorch");
    }
  }
  // Beside OpenRLHF's micro_train_batch_size, train_batch_size is the whole step's.
  if (const auto batch = options.count("batch_size"); batch && has("--micro_train_batch_size"))
    options.put_if_absent("global_batch_size", *batch);
  static const Pattern of_an_objective(
      R"((?:^|[/_.])(dpo|kto|orpo|cpo|simpo|ppo|grpo|gspo|dapo|rloo|rm|reward)(?:_\w+)?\.py$)");
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string program = i > 0 && among(words[i - 1], "-m --module") ? words[i] + ".py" : words[i];
    if (const auto found = of_an_objective.find(program)) options.put_word("objective", std::string((*found)[1]));
    if (i > 0 && words[i - 1] == "trl") options.put_word("objective", words[i]);
  }
  if (has("horovodrun")) options.put_word("trainer_framework", "horovod");
  if (has("torchrun") || has("accelerate") || has("deepspeed") || has("torch.distributed.run") ||
      has("torch.distributed.launch"))
    options.put_default("trainer_framework", "pytorch");
}

}  // namespace

Reading read_script(const std::string& text, const Source& /*source*/) {
  if (text.size() > longest_script) return {};
  Allocation allocation = read_directives(text);
  Options options(Options::Errors::ignored);
  for (const Names& words : shell_commands(text, allocation.variables())) {
    if (std::ranges::any_of(words, starts_training)) put_command(words, allocation, options);
  }
  allocation.put_where_absent(options);
  if (options.size() + options.unresolved().size() <= (options.has("trainer_framework") ? 1 : 0)) return {};
  if (options.has("nproc_per_node") && !options.has("world_size")) options.put_default("nnodes", "1");
  const bool megatron = options.word("trainer_framework") == "megatron";
  if (megatron) options.put_default("optimizer", "adamw");
  Imported imported = describe_settings(contains(text, "#SBATCH") ? "sbatch script"
                                        : megatron                ? "Megatron script"
                                                                  : "launch script",
                                        options);
  for (const auto& [what, asked, used] :
       {std::tuple{"machines", allocation.nodes, imported.evidence.job.machines},
        {"GPUs in each machine", allocation.gpus_of_a_node(), imported.evidence.job.gpus_per_machine}}) {
    if (asked && used && asked != used) {
      imported.notes.push_back(fmt::format(
          "Conflict: Slurm is asked for {} {}, but the launcher is told {}. The second is used.", *asked, what, *used));
    }
  }
  return imported;
}

}  // namespace scalecast::formats
