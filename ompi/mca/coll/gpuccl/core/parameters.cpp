#include "core/parameters.hpp"

#include "core/error.hpp"
#include "plan/algorithms/choice.hpp"
#include "plan/schedule/transfer.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <sstream>
#include <strings.h>
#include <unistd.h>
#include <vector>

namespace gpuccl {
namespace {

template <class Words> std::string join(const Words &words) {
  std::string text;
  for (const std::string_view word : words) {
    text.append(text.empty() ? "" : ", ").append(word);
  }
  return text;
}

std::vector<std::string_view> algorithm_names() {
  std::vector<std::string_view> names;
  std::ranges::transform(selectable_algorithms(), std::back_inserter(names),
                         [](Algorithm one) { return name_of(one); });
  return names;
}

const std::string algorithm_help =
    "One of " + join(algorithm_names()) + ". Any but auto applies to host buffers too";
const std::string fault_help =
    "For tests. STEP:RANK[:N] makes a step fail on that rank, after N successes. The steps are " +
    join(std::span(fault_names).subspan(1));

constexpr gpuccl_parameter row(const char *name, const char *preset, int level, const char *help) {
  return {name, preset, level, help, nullptr};
}

#define ALGORITHM_OF(name) row(#name "_algorithm", "auto", 5, algorithm_help.c_str()),

// docs/parameters.md is made from this.
auto table = std::to_array<gpuccl_parameter>({
    row("enable", "0", 1, "1 turns gpuccl on, as naming it in --mca coll does"),
    row("device", "auto", 2,
        "hip or cuda insists that this back end loads. With cpu, host buffers go through the "
        "kernels too, so that any MPI test suite exercises them"),
    row("report", "0", 2,
        "1 prints, in MPI_Finalize, the paths that all ranks' calls took, and their times"),
    row("reproducible", "0", 2,
        "1 makes every reduction combine its operands in rank order, so that the bits do not "
        "depend on size, offset, form, algorithm, memory or nodes"),
    row("timeout", "0", 2, "The time after which a stalled collective fails. 0 is never"),
    row("stall_notice", "60", 5,
        "The time after which a stalled collective says who it waits for. 0 is never"),
    row("progress_thread", "auto", 2,
        "A thread advances nonblocking calls while the program computes. auto: those on device "
        "buffers. 1: all. 0: none. Unless it is 0, a job on several nodes has Open MPI take its "
        "locks; with 1, any job"),
    row("p2p", "auto", 2,
        "Whether gpuccl serves MPI's sends and receives on device buffers. auto: unless Open MPI "
        "is GPU-aware for that vendor"),
    row("net", "auto", 2,
        "Between nodes: auto, ucx, verbs or pml. Also an info key of a communicator"),
    row("net_devices", "", 3,
        "The NICs, such as mlx5_0:1,mlx5_1:1. Without it or UCX_NET_DEVICES, those nearest the "
        "GPU"),
    row("gpudirect", "auto", 5, "0 keeps NICs out of device memory, and 1 always tries it"),
    row("verbs_gid", "auto", 5, "The index of the GID. auto prefers RoCE v2, and then IPv4"),
    row("verbs_mtu", "auto", 5,
        "256, 512, 1024, 2048 or 4096. auto is the lower of the two ports'"),
    row("verbs_queue_pairs", "1", 5, "1 to 8, for each connection and NIC"),
    row("verbs_split", "0", 5,
        "1 cuts each message over all queue pairs, which otherwise take turns"),
    row("verbs_service_level", "0", 5, "0 to 15"),
    row("verbs_traffic_class", "0", 5, "0 to 255. On RoCE, four times the DSCP, plus the ECN bits"),
    row("verbs_pkey", "auto", 5, "The partition's key, such as 0x8001. auto is the port's first"),
    row("verbs_retry_time", "30", 5,
        "About how long a NIC sends again before its peer counts as lost"),
    row("topology", "", 3, "A file in hwloc's, NCCL's or RCCL's XML that describes this node"),
    row("schedules", "", 3, "A folder of MSCCL schedules, which run wherever one fits"),
    row("tuning", "", 3, "A file from gpuccl-bench --tune, whose choices override the cost model"),
    row("protocol", "auto", 5, "For rings, trees and the like: auto, simple, ll or ll128"),
    row("channels", "auto", 5,
        "The thread blocks of those, and of calls on streams: auto, or 1 to 64"),
    row("copy_engine", "0", 5,
        "1 makes the GPU's copy engines carry those algorithms' messages, and short buffers that "
        "are not mapped"),
    row("zero_copy", "auto", 5,
        "Whether peers map ordinary buffers that come often. auto: on one GPU, and for sends. 1: "
        "between GPUs too. eager: there too, and from their first call. 0: no memory of the "
        "program's is mapped"),
    row("peer_level", "auto", 5,
        "The worst path over which GPUs write to each other, and not to host memory: forwarded, "
        "pcie-switches, host-bridge or sockets. auto is pcie-switches, but sockets under an AMD "
        "CPU with AMD GPUs or with two ranks on the node"),
    row("layout", "", 8,
        "For tests. NODESxGPUS treats the ranks as spread in order over that many nodes and GPUs "
        "per node, joined by an NVSwitch unless a topology file says otherwise"),
    row("fault", "", 9, fault_help.c_str()),
    GPUCCL_FOR_EACH_KIND(ALGORITHM_OF){},
});

const gpuccl_parameter &parameter_named(std::string_view name) {
  return *std::find_if(table.begin(), table.end() - 1,
                       [&](const auto &known) { return name == known.name; });
}

std::string trimmed(const std::string &text) {
  constexpr const char *spaces = " \t\r\n";
  const size_t first = text.find_first_not_of(spaces);
  return first == std::string::npos ? ""
                                    : text.substr(first, text.find_last_not_of(spaces) + 1 - first);
}

class Value {
public:
  explicit Value(std::string_view name) : name_("coll_gpuccl_" + std::string(name)) {
    const gpuccl_parameter &entry = parameter_named(name);
    exists_ = entry.name != nullptr;
    text_ = trimmed(entry.value != nullptr ? entry.value : exists_ ? entry.default_value : "");
  }

  /// A text from elsewhere than a parameter.
  Value(std::string name, const std::string &text) : name_(std::move(name)), text_(trimmed(text)) {}

  [[nodiscard]] bool exists() const { return exists_; }
  [[nodiscard]] const std::string &text() const { return text_; }
  [[nodiscard]] bool is(const char *word) const { return strcasecmp(text_.c_str(), word) == 0; }
  [[nodiscard]] bool is_auto() const { return is("auto"); }
  [[nodiscard]] bool empty() const { return text_.empty(); }

  [[nodiscard]] std::vector<std::string> split(char separator) const {
    std::vector<std::string> parts;
    std::istringstream text(text_ + separator);
    for (std::string part; std::getline(text, part, separator);) {
      parts.push_back(trimmed(part));
    }
    return parts;
  }

  template <class Words> [[nodiscard]] size_t choice(const Words &words) const {
    return choice(text_, words);
  }
  template <class Words>
  [[nodiscard]] size_t choice(const std::string &word, const Words &words) const {
    const auto found = std::ranges::find_if(
        words, [&](std::string_view known) { return strcasecmp(known.data(), word.c_str()) == 0; });
    if (found == words.end()) {
      reject("one of " + join(words));
    }
    return found - words.begin();
  }

  /// Open MPI's words and numbers, and also on and off.
  [[nodiscard]] bool boolean(const char *form = "0 or 1") const {
    constexpr std::array words{"false", "true", "no", "yes", "off",      "on",
                               "f",     "t",    "n",  "y",   "disabled", "enabled"};
    const auto *const found =
        std::ranges::find_if(words, [&](const char *word) { return is(word); });
    return found != words.end() ? (found - words.begin()) % 2 == 1
                                : number(text_, INT32_MIN, INT32_MAX, form) != 0;
  }

  [[nodiscard]] std::optional<bool> boolean_or_auto() const {
    return is_auto() ? std::nullopt : std::optional(boolean("auto, 0 or 1"));
  }

  [[nodiscard]] int number(std::string_view digits, int least, int most, const char *form) const {
    int value = 0;
    const bool is_hex = digits.starts_with("0x") || digits.starts_with("0X");
    const auto [end, error] =
        std::from_chars(digits.begin() + (is_hex ? 2 : 0), digits.end(), value, is_hex ? 16 : 10);
    if (error != std::errc{} || end != digits.end() || value < least || value > most) {
      reject(form);
    }
    return value;
  }

  [[nodiscard]] Seconds time(double least, double most, const char *form) const {
    constexpr std::array<std::string_view, 6> units{"", "ms", "s", "m", "min", "h"};
    constexpr std::array<double, 6> seconds_in{1, 1e-3, 1, 60, 60, 3600};
    double value = 0;
    const auto [end, error] = std::from_chars(text_.data(), text_.data() + text_.size(), value);
    const size_t unit = std::ranges::find(units, trimmed(end)) - units.begin();
    const double seconds =
        error == std::errc{} && unit < units.size() ? value * seconds_in.at(unit) : -1;
    if (!(seconds >= least && seconds <= most)) {
      reject(form);
    }
    return Seconds(seconds);
  }

  [[noreturn]] void reject(const std::string &expected) const {
    throw Error(gpuccl_bad_parameter, name_ + " is \"" + text_ + "\", but must be " + expected);
  }

private:
  std::string name_;
  std::string text_;
  bool exists_ = true;
};

std::optional<Backend> read_device() {
  const size_t index = Value("device").choice(std::array<std::string_view, 4>{
      name_of(Backend::cpu), name_of(Backend::cuda), name_of(Backend::hip), "auto"});
  return index < 3 ? std::optional(static_cast<Backend>(index)) : std::nullopt;
}

Layout read_layout() {
  constexpr const char *form = "NODESxGPUS, each from 1 to 32768, such as 1x8";
  const Value value("layout");
  if (value.empty()) {
    return {};
  }
  const auto parts = value.split('x');
  if (parts.size() != 2) {
    value.reject(form);
  }
  return {value.number(parts[0], 1, 32768, form), value.number(parts[1], 1, 32768, form)};
}

std::optional<Protocol> read_protocol() {
  std::vector<std::string_view> names(planner::protocol_names.begin(),
                                      planner::protocol_names.end());
  names.emplace_back("auto");
  const size_t index = Value("protocol").choice(names);
  return index + 1 < names.size() ? std::optional(static_cast<Protocol>(index)) : std::nullopt;
}

ZeroCopy read_zero_copy() {
  const Value value("zero_copy");
  return value.is_auto()                        ? ZeroCopy::on_one_gpu
         : value.is("eager")                    ? ZeroCopy::anywhere_at_once
         : value.boolean("auto, eager, 0 or 1") ? ZeroCopy::anywhere
                                                : ZeroCopy::nowhere;
}

std::optional<topo::PathClass> read_peer_level() {
  using enum topo::PathClass;
  constexpr std::array levels{forwarded, pcie_switches, host_bridge, sockets};
  std::vector<std::string_view> names;
  std::ranges::transform(levels, std::back_inserter(names), topo::name_of);
  names.emplace_back("auto");
  const size_t index = Value("peer_level").choice(names);
  return index < levels.size() ? std::optional(levels.at(index)) : std::nullopt;
}

int read_channels() {
  const Value value("channels");
  return value.is_auto()
             ? 0
             : value.number(value.text(), 1, planner::most_channels, "auto, or 1 to 64");
}

int read_number(const char *name, int least, int most, const char *form) {
  const Value value(name);
  return value.number(value.text(), least, most, form);
}

NetworkSettings read_network() {
  NetworkSettings settings;
  net::Options &options = settings.options;
  if (const Value devices("net_devices"); !devices.empty()) {
    options.devices = devices.split(',');
    if (std::ranges::count(options.devices, "") > 0) {
      devices.reject("names with commas between them");
    }
  }
  if (!Value("verbs_gid").is_auto()) {
    options.gid_index = read_number("verbs_gid", 0, 255, "auto, or 0 to 255");
  }
  constexpr std::array<std::string_view, 6> mtus{"auto", "256", "512", "1024", "2048", "4096"};
  const size_t mtu = Value("verbs_mtu").choice(mtus);
  options.mtu = mtu > 0 ? 128 << mtu : 0;
  options.queue_pairs = read_number("verbs_queue_pairs", 1, 8, "1 to 8");
  options.split = Value("verbs_split").boolean();
  options.service_level = read_number("verbs_service_level", 0, 15, "0 to 15");
  options.traffic_class = read_number("verbs_traffic_class", 0, 255, "0 to 255");
  if (!Value("verbs_pkey").is_auto()) {
    options.partition_key = read_number("verbs_pkey", 1, UINT16_MAX, "auto, or 0x1 to 0xffff");
  }
  options.retry_seconds = static_cast<int>(
      std::lround(Value("verbs_retry_time").time(1, 3600, "a time from 1s to 1h").count()));
  settings.gpudirect = Value("gpudirect").boolean_or_auto();
  return settings;
}

std::string algorithm_parameter(size_t kind) {
  return std::string(name_of(static_cast<gpuccl_kind>(kind))) + "_algorithm";
}

} // namespace

StallLimits StallLimits::read() {
  constexpr const char *form = "a time such as 0.5, 30s or 2m, or 0 for never";
  return {Value("stall_notice").time(0, INT32_MAX, form),
          Value("timeout").time(0, INT32_MAX, form)};
}

std::vector<std::string> unknown_parameters() {
  constexpr std::string_view prefix = "OMPI_MCA_coll_gpuccl_";
  std::vector<std::string> names;
  for (char **entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "="));
    if (name.starts_with(prefix) && parameter_named(name.substr(prefix.size())).name == nullptr) {
      names.emplace_back(name.substr(name.find("coll")));
    }
  }
  return names;
}

std::optional<net::Kind> transport_named(const std::string &word, const std::string &source) {
  std::vector<std::string_view> names(net::kind_names.begin(), net::kind_names.end());
  names.emplace_back("auto");
  const size_t index = Value(source, word).choice(names);
  return index + 1 < names.size() ? std::optional(static_cast<net::Kind>(index)) : std::nullopt;
}

ProcessSettings ProcessSettings::read() {
  static_cast<void>(StallLimits::read());
  static_cast<void>(Value("enable").boolean());
  ProcessSettings settings{.device = read_device(),
                           .report = Value("report").boolean(),
                           .topology = Value("topology").text(),
                           .schedules = Value("schedules").text(),
                           .tuning = Value("tuning").text(),
                           .network = read_network(),
                           .progress_thread = Value("progress_thread").boolean_or_auto(),
                           .p2p = Value("p2p").boolean_or_auto()};
  if (const Value fault("fault"); !fault.empty()) {
    constexpr const char *form = "STEP:RANK or STEP:RANK:N";
    const auto parts = fault.split(':');
    if (parts.size() != 2 && parts.size() != 3) {
      fault.reject(form);
    }
    settings.fault = static_cast<Fault>(fault.choice(parts[0], fault_names));
    settings.fault_rank = fault.number(parts[1], 0, INT32_MAX, form);
    settings.fault_spared = parts.size() == 3 ? fault.number(parts[2], 0, INT32_MAX, form) : 0;
  }
  return settings;
}

Settings Settings::read() {
  Settings settings{.layout = read_layout(),
                    .protocol = read_protocol(),
                    .channels = read_channels(),
                    .copy_engine = Value("copy_engine").boolean(),
                    .net = transport_named(Value("net").text(), "coll_gpuccl_net"),
                    .zero_copy = read_zero_copy(),
                    .peer_level = read_peer_level(),
                    .reproducible = Value("reproducible").boolean(),
                    .cpu_device = read_device() == Backend::cpu};
  const std::vector<Algorithm> selectable = selectable_algorithms();
  const std::vector<std::string_view> names = algorithm_names();
  for (size_t kind = 0; kind < gpuccl_kinds; ++kind) {
    if (const Value value(algorithm_parameter(kind)); value.exists()) {
      settings.algorithms.at(kind) = selectable.at(value.choice(names));
    }
  }
  return settings;
}

std::optional<std::string> Settings::conflict_with(const Settings &other) const {
  for (const auto &[name, same] : {std::pair{"layout", layout == other.layout},
                                   {"reproducible", reproducible == other.reproducible},
                                   {"device", cpu_device == other.cpu_device},
                                   {"protocol", protocol == other.protocol},
                                   {"channels", channels == other.channels},
                                   {"copy_engine", copy_engine == other.copy_engine},
                                   {"net", net == other.net},
                                   {"schedules", schedules_digest == other.schedules_digest},
                                   {"tuning", tuning_digest == other.tuning_digest}}) {
    if (!same) {
      return name;
    }
  }
  const auto differing = std::ranges::mismatch(algorithms, other.algorithms).in1;
  if (differing != algorithms.end()) {
    return algorithm_parameter(differing - algorithms.begin());
  }
  return {};
}

} // namespace gpuccl

gpuccl_parameter *gpuccl_parameters() { return gpuccl::table.data(); }

bool gpuccl_needs_threads(int ranks, int local_ranks) {
  try {
    const bool spans_nodes =
        ranks > local_ranks || ranks > gpuccl::max_node_ranks || gpuccl::read_layout().nodes > 1;
    return gpuccl::Value("progress_thread").boolean_or_auto().value_or(spans_nodes);
  } catch (const std::exception &) {
    return false; // gpuccl_open() reports it.
  }
}

bool gpuccl_parameter_is_on(const char *name) {
  try {
    return gpuccl::Value(name).boolean();
  } catch (const std::exception &) {
    return true;
  }
}
