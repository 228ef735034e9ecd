#include <algorithm>
#include <numeric>

#include "advise/diagnosis.hpp"
#include "advise/search_space.hpp"

namespace scalecast {
namespace {

constexpr int most_machines = 64;
constexpr int most_machines_with_servers = 16;
constexpr int most_servers = 256;
constexpr Count usual_batch = 64;

Setting set(const std::string& key, const std::string& value) { return {key, Node::scalar(value)}; }
Setting set(const std::string& key, Count value) { return set(key, std::to_string(value)); }

Settings operator+(Settings first, const Settings& more) {
  first.insert(first.end(), more.begin(), more.end());
  return first;
}

class DefaultSpace {
 public:
  explicit DefaultSpace(const Predictor& predictor)
      : predictor_(predictor), file_(predictor.file()), document_(file_.document()) {
    const bool has_batch = !document_.at("training.batch_size").is_null();
    // A layout need not suit the file's own cluster, which may be the default of one GPU.
    const Settings unsplit = {{"training.parallel", {}}, {"training.offload", {}}, {"training.shard_group", {}}};
    base_ = file_.resolve(has_batch ? unsplit : unsplit + Settings{set("training.batch_size", 1)});
    for (const char* key : {"training.parallel.tensor", "training.parallel.pipeline", "training.parallel.context"})
      devices_in_a_replica_ *= document_.at(key).is_null() ? 1 : static_cast<int>(document_.at(key).as_count());
    if (uses_servers(base_.training.strategy)) state_on_servers_ = predictor.memory(base_).on_servers;
    cloud_ = predictor.goal().cloud.empty() ? base_.cluster.workers[0].cloud : predictor.goal().cloud;
    // The catalog machine brings its own values for these.
    if (document_.at("cluster.workers").is_list()) cleared_.push_back({"cluster.workers", {}});
    for (const char* key :
         {"workers.gpus", "workers.gpu", "workers.interconnect", "workers.peer_to_peer", "workers.cpus",
          "workers.price", "workers.bandwidth", "servers.cpus", "servers.price", "servers.bandwidth", "workers.memory",
          "workers.network_cards", "workers.cloud", "workers.processes", "servers.memory", "network.bandwidth",
          "network.transport", "network.flow_limit"}) {
      if (!document_["cluster"].at(key).is_null()) cleared_.push_back({std::string("cluster.") + key, {}});
    }
  }

  std::vector<Settings> list() && {
    for (const Instance& instance : file_.catalog().instances()) {
      if (!offered(instance) || !speed_is_known(instance)) continue;
      add_instance(instance, {});
      if (predictor_.goal().spot && instance.spot_price) add_instance(instance, {set("cluster.workers.spot", "true")});
    }
    if (space_.empty() && first_error_) throw InputError(*first_error_);
    if (space_.empty()) {
      document_.fail(
          "no machine of the catalog can be compared: check goal.cloud, and name the GPU on which your layer times or "
          "observed speeds were measured (cluster.workers.gpu), or give a `search`");
    }
    return std::move(space_);
  }

 private:
  bool offered(const Instance& instance) const {
    // ML Engine's machines are all retired, and are offered only to those who ask for them.
    return instance.price && (cloud_.empty() || canonical_name(instance.cloud) == cloud_) &&
           (!instance.retired || cloud_ == "mlengine");
  }

  /// Times that the user took on one device say nothing about another, unless a model of the work carries them over.
  bool speed_is_known(const Instance& instance) const {
    const auto same_device = [&](const WorkerGroup& group) {
      return group.gpus == 0 ? instance.gpus == 0 : group.gpu && group.gpu->name == instance.gpu;
    };
    if (base_.model->timed()) return same_device(base_.cluster.workers[0]);
    return std::ranges::none_of(predictor_.observations(), [](const Observation& seen) {
      return seen.scenario.cluster.workers[0].gpus > 0 && !seen.scenario.cluster.workers[0].gpu;
    });
  }

  /// The CPU machine of the worker's cloud that gives the most of something for the money.
  const Instance* cheapest_for(const Instance& worker, double (*amount)(const Instance&)) const {
    const Instance* best = nullptr;
    const auto value = [&](const Instance& instance) { return amount(instance) / std::max(*instance.price, 1e-6); };
    for (const Instance& instance : file_.catalog().instances()) {
      const bool suits = offered(instance) && instance.cloud == worker.cloud && instance.gpus == 0;
      if (suits && (best == nullptr || value(instance) > value(*best))) best = &instance;
    }
    return best;
  }

  /// Nothing if the user's layout or offload cannot be had on these machines.
  std::optional<Scenario> resolved(const Settings& settings) {
    try {
      return file_.resolve(settings);
    } catch (const InputError& error) {
      if (!first_error_) first_error_ = error;
      return {};
    }
  }

  /// With the user's batch, or else the largest usual one that fits. Returns whether it fits.
  bool add(const Settings& settings, bool even_if_too_large) {
    const bool has_batch = !document_.at("training.batch_size").is_null();
    for (Count batch = usual_batch;; batch /= 2) {
      const Settings sized = has_batch ? settings : settings + Settings{set("training.batch_size", batch)};
      const std::optional<Scenario> scenario = resolved(sized);
      if (!scenario) return false;
      const bool fits = predictor_.memory(*scenario).fits();
      if (!fits && !has_batch && batch > 1) continue;
      if (fits || even_if_too_large) space_.push_back(sized);
      return fits;
    }
  }

  void add_instance(const Instance& instance, const Settings& market) {
    if (instance.gpus > 0 && !file_.catalog().gpu(instance.gpu).supports(base_.training.precision)) return;
    const Strategy own = base_.training.strategy;
    const Instance* server =
        uses_servers(own)
            ? cheapest_for(instance, [](const Instance& kind) { return kind.bandwidth.value_or(Bandwidth()).value; })
            : nullptr;
    const int fewest = devices_in_a_replica_ / std::gcd(devices_in_a_replica_, std::max(1, instance.gpus));
    for (int count = fewest; count <= std::max(fewest, most_machines); count *= 2) {
      const Settings machines =
          cleared_ + Settings{set("cluster.workers.instance", instance.name), set("cluster.workers.count", count)} +
          market;
      const bool alone = count == 1 && instance.gpus <= 1;
      const std::string strategy = alone ? "single" : own == Strategy::fsdp ? "fsdp" : "allreduce";
      const bool fits = add(machines + Settings{set("training.strategy", strategy)}, count == fewest);
      if (!fits && !alone) {
        // Sharded state would gather a whole table for every batch.
        const Settings sharded = has_large_sparse_tables(*base_.model) ? Settings{set("training.strategy", "allreduce"),
                                                                                  set("training.embeddings", "sharded")}
                                                                       : Settings{set("training.strategy", "fsdp")};
        add(machines + sharded, false);
      }
      if (server == nullptr || alone || count > most_machines_with_servers || count <= base_.training.backup_workers)
        continue;
      const auto with_servers = [&](const Instance& kind, int servers) {
        return machines + Settings{set("training.strategy", name_of(own)), set("cluster.servers.instance", kind.name),
                                   set("cluster.servers.count", servers)};
      };
      for (int servers = 1; servers <= count; servers *= 2) add(with_servers(*server, servers), false);
      // Large tables decide the servers' kind and least number by their memory.
      if (state_on_servers_ <= server->memory) continue;
      const Instance& roomy = *cheapest_for(instance, [](const Instance& kind) { return kind.memory.value; });
      const int least = fewest_servers({.on_servers = state_on_servers_}, roomy.memory);
      for (int servers = least; servers <= std::min(4 * least, most_servers); servers *= 2)
        add(with_servers(roomy, servers) + Settings{set("training.placement", "partitioned")}, false);
    }
  }

  const Predictor& predictor_;
  const ScenarioFile& file_;
  const Node& document_;
  Scenario base_;
  Bytes state_on_servers_;
  int devices_in_a_replica_ = 1;
  std::string cloud_;
  Settings cleared_;
  std::vector<Settings> space_;
  std::optional<InputError> first_error_;
};

}  // namespace

std::vector<Settings> default_space(const Predictor& predictor) { return DefaultSpace(predictor).list(); }

}  // namespace scalecast
