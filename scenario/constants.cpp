#include "scenario/constants.hpp"

#include <map>

#include "core/yaml.hpp"

namespace scalecast {

namespace embedded {
std::string_view constants();
}

namespace {

Framework read_framework(const Node& rules) {
  const auto size = [&](const char* key, Bytes otherwise) {
    return rules[key].is_null() ? otherwise : rules[key].as(parse_bytes);
  };
  const auto flag = [&](const char* key) { return !rules[key].is_null() && rules[key].as_bool(); };
  return {parse_name<Placement>(rules["placement"].text(), "placement"),
          flag("synchronous_servers") ? Strategy::ps_sync : Strategy::ps_async,
          size("first_bucket", size("bucket", {})),
          size("bucket", {}),
          flag("fuses_waiting"),
          size("batch_below", {}),
          size("message_limit", {}),
          flag("unordered_pulls"),
          flag("local_servers_in_process"),
          flag("dense_adam"),
          flag("ring_only"),
          flag("rings_of_machines")};
}

void apply(Costs& costs, const Node& section) {
  for (const Node::Entry& entry : section.entries()) {
    for (const CostDefinition& cost : cost_definitions()) {
      if (!entry.value.is_null() && same_key(cost.name, entry.key)) costs.*cost.field = cost.parse(entry.value);
    }
  }
}

}  // namespace

const Node& built_in_constants() {
  static const Node constants = parse_yaml(std::string(embedded::constants()), "data/constants.yaml");
  return constants;
}

Names framework_names() {
  Names names;
  for (const Node::Entry& entry : built_in_constants()["rules"].entries()) names.push_back(entry.key);
  return names;
}

const Framework& framework_named(const std::string& name) {
  static const std::map<std::string, Framework> frameworks = [] {
    std::map<std::string, Framework> all;
    for (const Node::Entry& entry : built_in_constants()["rules"].entries())
      all[entry.key] = read_framework(entry.value);
    return all;
  }();
  return frameworks.at(name);
}

double CostDefinition::parse(const Node& value) const {
  if (type == ValueType::time) return value.as(parse_seconds).value;
  return type == ValueType::bandwidth ? value.as(parse_bandwidth).value : value.as(parse_plain);
}

std::string CostDefinition::shown(double value) const {
  if (type == ValueType::time) return show(Seconds(value));
  return type == ValueType::bandwidth ? show(Bytes(value)) + "/s" : show_number(value);
}

const std::vector<CostDefinition>& cost_definitions() {
  const auto time = [](const char* name, double Costs::*field, const char* help) {
    return CostDefinition{name, field, ValueType::time, 0, 100, help};
  };
  const auto rate = [](const char* name, double Costs::*field, const char* help) {
    return CostDefinition{name, field, ValueType::bandwidth, 1e3, 1e18, help};
  };
  constexpr ValueType number = ValueType::number;
  static const std::vector<CostDefinition> all = {
      time("step_overhead", &Costs::step_overhead, "Host time in every step that no kernel hides"),
      time("launch", &Costs::launch, "Host time to launch one kernel"),
      time("sync_overhead", &Costs::sync_overhead, "Host time for each variable whose gradient a collective exchanges"),
      {"jitter", &Costs::jitter, number, 0, 0.5, "The standard deviation of a device's compute, as a share of it"},
      time("host_noise", &Costs::host_noise, "The mean of a process's random stall in each step"),
      {"overlap_cost", &Costs::overlap_cost, number, 0, 0.9,
       "The share of its speed that a GPU loses while it exchanges data"},
      time("dispatch", &Costs::dispatch, "The coordinator's time to hand out one call"),
      {"link_efficiency", &Costs::link_efficiency, number, 0.01, 1, "Payload over a link's nominal rate"},
      {"drift", &Costs::drift, number, 1, 100,
       "The largest share of a busy link that a worker may get, over the smallest"},
      time("server_message", &Costs::server_message, "A server core's time for one message"),
      rate("server_rate", &Costs::server_rate, "Payload that one server core sends or receives"),
      {"server_threads", &Costs::server_threads, number, 1, 4096, "Cores that one server process can keep busy"},
      time("worker_message", &Costs::worker_message, "A worker's time for one message"),
      rate("worker_rate", &Costs::worker_rate, "Payload that a worker's process sends or receives"),
      rate("update_rate", &Costs::update_rate, "Weights that one core updates by SGD"),
      time("collective_overhead", &Costs::collective_overhead, "The fixed cost of one collective"),
      time("gpu_hop", &Costs::gpu_hop, "A collective's latency between two GPUs of a machine"),
      time("network_hop", &Costs::network_hop, "Its software latency between two machines"),
      rate("collective_rate", &Costs::collective_rate, "The most that a machine's collectives send over the network"),
      rate("staged_rate", &Costs::staged_rate, "The most that a collective library moves through host memory"),
      rate("bus_rate", &Costs::bus_rate, "All-reduce bus bandwidth among one machine's GPUs"),
      rate("host_link_rate", &Costs::host_link_rate, "Copies between the host and one GPU"),
      rate("host_rate", &Costs::host_rate, "Copies between the host and all its GPUs together"),
      {"no_peer_share", &Costs::no_peer_share, number, 0.01, 1, "What is left of bus_rate without peer-to-peer"},
      {"cpu_flops", &Costs::cpu_flops, number, 1e6, 1e15, "FLOP/s of one core, when nothing was measured"},
      rate("disk_rate", &Costs::disk_rate, "At which a checkpoint is written"),
      {"model_error", &Costs::model_error, number, 0, 10,
       "How far off the time lost to communication may be, as a share of it"},
  };
  return all;
}

Names cost_sections(const Scenario& scenario, const WorkerGroup& group) {
  const std::string transport = name_of(scenario.cluster.network.transport);
  const std::string library = "collectives." + name_of(scenario.training.collectives);
  const std::string framework = "frameworks." + scenario.training.framework;
  // Without peer-to-peer access, data crosses PCIe whatever else joins the GPUs.
  const Interconnect pcie = !is_nvlink(group.interconnect) ? group.interconnect
                            : group.gpu                    ? group.gpu->pcie
                                                           : Interconnect::pcie3;
  Names sections = {"defaults", "transports." + transport, "interconnects." + name_of(pcie)};
  if (group.peer_to_peer) sections.push_back("interconnects." + name_of(group.interconnect));
  sections.insert(sections.end(), {library, library + "." + transport, framework, framework + "." + transport});
  return sections;
}

Costs costs_for(const Scenario& scenario, const WorkerGroup& group, const Node& constants) {
  Costs costs{};
  for (const std::string& section : cost_sections(scenario, group)) apply(costs, constants.at(section));
  apply(costs, scenario.costs);
  if (scenario.training.jitter) {
    costs.jitter = *scenario.training.jitter;
    costs.host_noise = 0;
  }
  return costs;
}

}  // namespace scalecast
