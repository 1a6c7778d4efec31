#include "contrib/bench/options.hpp"

#include "contrib/command_line.hpp"
#include "plan/schedule/buffers.hpp"

#include <algorithm>
#include <charconv>
#include <climits>

namespace bench {
namespace {

using Words = std::vector<std::string>;

template <class Enum, class Names>
Enum named(const Names &names, const std::string &word, const char *what) {
  const auto found = std::ranges::find(names, word);
  if (found != names.end()) {
    return static_cast<Enum>(found - names.begin());
  }
  std::string known;
  for (const std::string_view name : names) {
    known.append(" ").append(name);
  }
  throw std::invalid_argument("there is no " + std::string(what) + " \"" + word +
                              "\". There are:" + known);
}

size_t parse_size(std::string_view text) {
  size_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  const size_t unit = end == text.end()
                          ? 0
                          : std::string_view("KMG").find(static_cast<char>(std::toupper(*end))) + 1;
  if (error != std::errc{} || text.end() - end != (unit > 0 ? 1 : 0) || value == 0 ||
      value > size_t{1} << (36 - 10 * unit)) {
    throw std::invalid_argument("\"" + std::string(text) +
                                "\" is not a size from 1 to 64G, such as 512, 64K or 1G");
  }
  return value << 10 * unit;
}

std::vector<size_t> parse_sizes(const Words &ranges) {
  std::vector<size_t> sizes;
  for (const std::string_view range : ranges) {
    const size_t colon = range.find(':');
    const size_t least = parse_size(range.substr(0, colon));
    const size_t most = parse_size(range.substr(colon + 1));
    if (least > most) {
      throw std::invalid_argument("the sizes " + std::string(range) + " run backwards");
    }
    for (size_t size = least; size <= most; size *= 2) {
      sizes.push_back(size);
    }
  }
  return sizes;
}

void check_limits(const Options &options) {
  if (options.batch < 1 || options.batch > 4096) {
    throw std::invalid_argument("--batch must be from 1 to 4096");
  }
  if (!(options.time_limit > 0)) {
    throw std::invalid_argument("--time-limit must be above 0");
  }
  if (options.transpose < 0 || options.transpose > 1024) {
    throw std::invalid_argument("--transpose must be from 1 to 1024");
  }
  for (const gpuccl_kind kind : options.collectives) {
    if (!options.tune.empty() && !gpuccl::planner::has_schedules(kind)) {
      throw std::invalid_argument("--tune has nothing to choose for " +
                                  std::string(harness::kind_names.at(kind)));
    }
  }
  const bool enqueued = options.form == harness::Form::enqueued;
  if (!options.peer.empty() &&
      (options.in_place || options.transpose > 0 || !options.tune.empty() ||
       (options.form != harness::Form::blocking && !enqueued))) {
    throw std::invalid_argument("--peer makes only blocking or enqueued calls, not in place, and "
                                "does not tune or transpose");
  }
  if (options.graph && !enqueued) {
    throw std::invalid_argument("--graph needs --form enqueued");
  }
  if (enqueued && (options.batch > 1 || !options.tune.empty() ||
                   std::ranges::count(options.collectives, gpuccl_reduce_local) > 0)) {
    throw std::invalid_argument("--form enqueued takes no --batch, --tune or reduce_local");
  }
}

void check_types(const Options &options) {
  for (const harness::Element *type : options.types) {
    if (std::ranges::any_of(options.collectives, harness::reduces) &&
        std::ranges::count(type->ops, options.op) == 0) {
      throw std::invalid_argument(
          "there is no " + std::string(harness::op_names.at(static_cast<size_t>(options.op))) +
          " for " + type->name);
    }
    if (std::ranges::max(options.sizes) / type->extent() > INT_MAX) {
      throw std::invalid_argument("the largest size is more than an int can count of " +
                                  type->name);
    }
  }
}

} // namespace

Options parse_options(int argc, char **argv) {
  cxxopts::Options parser("gpuccl-bench",
                          "Times and checks MPI collectives by OSU's method. Run it under mpirun.");
  const auto words = [](const char *preset) {
    return cxxopts::value<Words>()->default_value(preset);
  };
  const auto word = [](const char *preset) {
    return cxxopts::value<std::string>()->default_value(preset);
  };
  auto add = parser.add_options();
  add("c,collectives", "MPI's names in lower case", words("allreduce,alltoall"), "LIST");
  add("m,sizes", "Bytes in a block; MIN:MAX doubles from MIN", words("4:1M"), "LIST");
  add("t,types", "Names in lower case, such as int8, double or bfloat16", words("float"), "LIST");
  add("a,algorithms", "Values of coll_gpuccl_<collective>_algorithm", cxxopts::value<Words>(),
      "LIST");
  add("o,op", "sum, prod, min, max, avg, ...", word("sum"), "OP");
  add("f,form", "blocking, nonblocking, persistent, or enqueued back to back on a stream",
      word("blocking"), "FORM");
  add("d,memory", "device, pool, managed, pinned or host", word("device"), "KIND");
  add("graph", "Time replays of a graph of the enqueued calls");
  add("alloc-mem", "Take the buffers from gpuccl_alloc_mem");
  add("offset", "Elements by which rank r's buffers are unaligned, times r + 1",
      cxxopts::value<unsigned>()->default_value("0"), "N");
  add("in-place", "Use MPI_IN_PLACE");
  add("i,iterations", "Timed calls; OSU's 1000, or 100 above 8K, if not given",
      cxxopts::value<int>(), "N");
  add("time-limit", "Makes fewer calls where a row would take longer",
      cxxopts::value<double>()->default_value("10"), "SECONDS");
  add("b,batch", "Calls that are started together, and timed as one",
      cxxopts::value<int>()->default_value("1"), "N");
  add("transpose", "Time an FFT's Alltoallw of an N-cubed complex array, and the even Alltoall",
      cxxopts::value<int>()->default_value("0"), "N");
  add("peer", "Measure this NCCL or RCCL library, such as libnccl.so.2, in place of MPI", word(""),
      "FILE");
  add("tune", "Find the quickest choice at each size, and add it to a file for coll_gpuccl_tuning",
      word(""), "FILE");
  add("copy-rate", "Also give each row's share of the device's own copy rate");
  add("csv", "Print comma-separated values");

  Options options;
  const auto parsed = parse_command_line(parser, argc, argv, options.help);
  if (!parsed) {
    return options;
  }
  const cxxopts::ParseResult &given = *parsed;
  for (const std::string &name : given["collectives"].as<Words>()) {
    options.collectives.push_back(named<gpuccl_kind>(harness::kind_names, name, "collective"));
  }
  for (const std::string &name : given["types"].as<Words>()) {
    options.types.push_back(&harness::element_named(name));
  }
  options.algorithms = given.count("algorithms") > 0 ? given["algorithms"].as<Words>() : Words{""};
  options.sizes = parse_sizes(given["sizes"].as<Words>());
  options.op = named<harness::Op>(harness::op_names, given["op"].as<std::string>(), "op");
  options.form = named<harness::Form>(harness::form_names, given["form"].as<std::string>(), "form");
  options.memory =
      named<harness::Memory>(harness::memory_names, given["memory"].as<std::string>(), "memory");
  options.offset = given["offset"].as<unsigned>();
  options.in_place = given["in-place"].as<bool>();
  options.graph = given["graph"].as<bool>();
  options.alloc_mem = given["alloc-mem"].as<bool>();
  options.copy_rate = given["copy-rate"].as<bool>();
  options.csv = given["csv"].as<bool>();
  if (given.count("iterations") > 0 && (options.iterations = given["iterations"].as<int>()) < 1) {
    throw std::invalid_argument("--iterations must be at least 1");
  }
  if (options.collectives.empty() || options.types.empty() || options.sizes.empty() ||
      options.algorithms.empty()) {
    throw std::invalid_argument("a list is empty");
  }
  options.batch = given["batch"].as<int>();
  options.time_limit = given["time-limit"].as<double>();
  options.transpose = given["transpose"].as<int>();
  options.peer = given["peer"].as<std::string>();
  options.tune = given["tune"].as<std::string>();
  check_limits(options);
  check_types(options);
  return options;
}

} // namespace bench
