// What iperf3, nccl-tests and `nvidia-smi topo -m` print.

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "formats/readers.hpp"

namespace scalecast::formats {
namespace {

constexpr double tcp_payload_share = 1448.0 / 1514;

std::optional<double> number_in(const std::string& word) {
  double value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  return error == std::errc() && end == word.data() + word.size() && value >= 0 && value < 1e18 ? std::optional(value)
                                                                                                : std::nullopt;
}

struct NcclRow {
  double bytes, microseconds, algorithm_rate, bus_rate;
};

/// Launchers put their own prefix on each line, so a row is found by its type column.
std::optional<NcclRow> nccl_row(const Names& words, bool has_root) {
  for (size_t type = 2; type + 4 + (has_root ? 1 : 0) < words.size(); ++type) {
    if (!among(lower(words[type]), "float half bfloat16 double int8 uint8 int32 uint32 int64 uint64 f8e4m3 f8e5m2"))
      continue;
    const size_t time = type + (has_root ? 3 : 2);
    const std::string& size = words[type - 2];
    const auto bytes = number_in(size.substr(size.rfind(':') + 1)), micro = number_in(words[time]);
    const auto algorithm = number_in(words[time + 1]), bus = number_in(words[time + 2]);
    if (bytes && micro && algorithm && bus) return NcclRow{*bytes, *micro, *algorithm, *bus};
  }
  return {};
}

struct NcclLog {
  std::map<double, NcclRow> rows;  ///< By size, from the first run in the log.
  std::set<std::string> ranks, hosts;
  std::string gpu;
};

NcclLog parse_nccl_log(const std::string& text, const std::string& file) {
  NcclLog log;
  bool has_root = false;
  int line_number = 0;
  for (const std::string& line : split(text, '\n')) {
    const Position where{file, ++line_number};
    const Names words = words_of(line), plain = words_of(lower(line));
    const auto place_of = [&](const char* word) { return std::ranges::find(plain, word) - plain.begin(); };
    const auto has = [&](const char* word) { return place_of(word) + 1 < std::ssize(plain); };
    if (has("algbw") && !log.rows.empty()) break;
    if (has("algbw")) has_root = has("root");
    if (has("algbw") && !has("redop")) throw InputError(where, "this is not an all-reduce; run all_reduce_perf");
    if (has("rank") && has("pid") && has("on") && has("device")) {
      log.ranks.insert(words[place_of("rank") + 1]);
      log.hosts.insert(words[place_of("on") + 1]);
      log.gpu = trim(line.substr(line.rfind(']') + 1));
    } else if (const std::optional<NcclRow> row = nccl_row(words, has_root); row && row->bytes > 0) {
      if (row->microseconds < 1e-3) throw InputError(where, "a transfer takes no time");
      if (has("none")) throw InputError(where, "this is not an all-reduce; run all_reduce_perf");
      log.rows.try_emplace(row->bytes, *row);
    }
  }
  if (log.rows.empty()) throw InputError("the nccl-tests log has no rows of results");
  return log;
}

}  // namespace

Reading read_iperf(const Node& document, const Source& /*source*/) {
  if (!document["start"].is_map() || (document["end"].is_null() && document["error"].is_null())) return {};
  if (!document["error"].is_null()) document["error"].fail("iperf3 failed: " + quote(text_of(document["error"])));
  const Node& test = document.at("start.test_start");
  if (lower(text_of(test["protocol"])) == "udp")
    test.fail("a UDP test sends at a rate that you chose; run iperf3 without -u");
  const Node& received = document.at("end.sum_received.bits_per_second");
  if (received.is_null()) document["end"].fail("the report has no received rate; did the test finish?");
  const Bandwidth rate(received.as_number() / 8);
  if (rate.value < 125 || rate.value > 1e14)
    received.fail("the received rate must be from 1 kbps to 800 Tbps; use the client's report");
  Imported imported{FileKind::measurement, "iperf3"};
  const Count streams = whole(test["num_streams"], 1);
  imported.facts.push_back({"bits_per_second", Node::number(received.as_number()), "Received", show(rate)});
  imported.add_fact("streams", "Streams", streams);
  if (const Node& again = document.at("end.sum_sent.retransmits"); !again.is_null())
    imported.add_fact("retransmits", "Retransmits", whole(again, 0, 0, Count{1} << 50));
  imported.set("cluster.network.bandwidth", fmt::format("{:.4g}Gbps", rate / tcp_payload_share / gbps(1)),
               fmt::format("iperf3 measured {} of payload", show(rate)));
  // The least round trip is the one that waited in no queue.
  if (const Count round_trip = whole(document.at("end.streams.0.sender.min_rtt"), 0, 0, 100'000'000); round_trip > 0) {
    imported.add_fact("round_trip_seconds", "Least round trip", microseconds(static_cast<double>(round_trip)));
    imported.set("cluster.network.latency", fmt::format("{}us", round_trip / 2), "half of iperf3's least round trip");
  }
  if (streams > 1) return imported;
  imported.notes.emplace_back("One stream may fall short of the link; `iperf3 -P 8` shows what several carry.");
  imported.set("cluster.network.flow_limit", imported.scenario.at("cluster.network.bandwidth").text(),
               "what one stream reached");
  return imported;
}

Reading read_nccl_tests(const std::string& text, const Source& source) {
  if (!contains(lower(text), "algbw")) return {};
  const NcclLog log = parse_nccl_log(text, source.path);
  const NcclRow& largest = log.rows.rbegin()->second;
  Imported imported{FileKind::measurement, "nccl-tests"};
  // An all-reduce among n ranks has a bus bandwidth of 2 (n - 1) / n times the algorithm's.
  const double factor = largest.algorithm_rate > 0 ? largest.bus_rate / largest.algorithm_rate : 0;
  Count ranks = std::ssize(log.ranks), machines = std::ssize(log.hosts);
  if (ranks == 0) {
    if (factor < 0.99 || factor > 1.999 || largest.algorithm_rate < 1)
      throw InputError("the log lists no ranks, and its rates do not reveal how many; paste all of it");
    ranks = std::llround(2 / (2 - factor));
    machines = (ranks + 7) / 8;
    imported.notes.push_back(
        fmt::format("The log lists no ranks. Its rates imply {}, and machines of up to 8 GPUs are assumed.", ranks));
  }
  if (ranks < 2) throw InputError("an all-reduce on one rank measures no link");
  if (largest.algorithm_rate >= 1 &&
      std::abs(factor - 2.0 * static_cast<double>(ranks - 1) / static_cast<double>(ranks)) > 0.03) {
    throw InputError(fmt::format(
        "the rates do not fit an all-reduce among the {} ranks listed; run all_reduce_perf, and paste all of its log",
        ranks));
  }
  imported.collectives = {static_cast<int>(ranks), static_cast<int>(machines)};
  for (const auto& [bytes, row] : log.rows)
    imported.collectives->curve.push_back({Bytes(bytes), {microseconds(row.microseconds), 0, 1}});
  imported.add_fact("ranks", "Ranks", ranks);
  imported.add_fact("machines", "Machines", machines);
  imported.add_fact("sizes", "Sizes measured", std::ssize(log.rows));
  imported.facts.push_back({"bus_bytes_per_second", Node::number(largest.bus_rate * 1e9), "Bus bandwidth",
                            fmt::format("{} GB/s at {}", show_number(largest.bus_rate), show(Bytes(largest.bytes)))});
  imported.set("cluster.workers.count", machines, "as in the nccl-tests run");
  imported.set("cluster.workers.gpus", std::min<Count>(128, ranks / machines));
  if (!log.gpu.empty()) set_gpu(imported, log.gpu);
  return imported;
}

Reading read_topology(const std::string& text, const Source& source) {
  std::vector<Names> rows;
  size_t columns = 0;
  for (std::string line : split(text, '\n')) {
    std::erase(line, '\x1b');  // The header is underlined.
    const Names words = words_of(upper(line));
    const auto is_gpu = [](const std::string& word) {
      return contains(word, "GPU") && std::isdigit(static_cast<unsigned char>(word.back())) != 0;
    };
    const auto name = std::ranges::find(words, fmt::format("GPU{}", rows.size()));
    if (name != words.end() && words.end() - name > std::ssize(rows) + 1 && name[1 + std::ssize(rows)] == "X") {
      rows.emplace_back(name + 1, words.end());
    } else if (rows.empty() && contains(upper(line), "GPU0")) {
      columns = std::ranges::count_if(words, is_gpu);
    }
  }
  if (rows.empty()) return {};
  if (rows.size() != columns || columns > 128 ||
      std::ranges::any_of(rows, [&](const Names& row) { return row.size() < columns; })) {
    throw InputError({source.path}, fmt::format("the matrix has {} GPU columns and {} whole rows; paste all of it",
                                                columns, rows.size()));
  }
  std::vector<Count> links;
  bool across_sockets = false;
  for (size_t other = 1; other < columns; ++other) {
    const std::string& cell = rows[0][other];
    links.push_back(cell.starts_with("NV") ? static_cast<Count>(std::min(number_in(cell.substr(2)).value_or(0), 99.0))
                                           : 0);
    across_sockets |= among(cell, "SYS SOC");
  }
  Count total = 0;
  for (const Count count : links) total += count;
  // Behind a switch every peer shows all the links; in a mesh they are shared out. A bridge joins only a pair.
  const bool switched = !links.empty() && links[0] >= 6 && std::ranges::count(links, links[0]) == std::ssize(links);
  const auto peers = std::ssize(links) - std::ranges::count(links, 0);
  const Count each = switched ? links[0] : peers == 1 && columns > 2 ? 0 : total;
  Imported imported{FileKind::measurement, "nvidia-smi topology"};
  imported.add_fact("gpus", "GPUs", static_cast<Count>(columns));
  imported.add_fact("nvlinks", "NVLinks of a GPU", switched ? links[0] : total);
  imported.set("cluster.workers.gpus", static_cast<Count>(columns));
  if (columns == 1) return imported;
  const char* interconnect = each == 0    ? "pcie3"
                             : each <= 4  ? "nvlink1"
                             : each <= 6  ? "nvlink2"
                             : each <= 12 ? "nvlink3"
                                          : "nvlink4";
  imported.add_fact("interconnect", "Interconnect", std::string(interconnect));
  imported.set(
      "cluster.workers.interconnect", interconnect,
      each == 0 ? "assumed: the matrix does not show PCIe's generation" : "assumed from the number of NVLinks");
  if (each == 0 && across_sockets)
    imported.set("cluster.workers.peer_to_peer", "false", "some GPUs meet only across CPU sockets");
  return imported;
}

}  // namespace scalecast::formats
