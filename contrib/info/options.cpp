#include "contrib/info/options.hpp"

#include "contrib/command_line.hpp"
#include <regex>

namespace info {

namespace {

std::vector<int> gpus_in(const std::vector<std::string> &ranges) {
  std::vector<int> gpus;
  const std::regex form(R"(\s*(\d{1,3})\s*(?:-\s*(\d{1,3})\s*)?)");
  for (const std::string &range : ranges) {
    std::smatch ends;
    const bool is_range = range.size() < 100 && std::regex_match(range, ends, form);
    const int last = is_range ? std::stoi(ends[ends[2].matched ? 2 : 1]) : 0;
    if (!is_range || std::stoi(ends[1]) > last) {
      throw std::invalid_argument("--gpus takes numbers and ranges such as 0-3,6, and not \"" +
                                  range + "\"");
    }
    for (int gpu = std::stoi(ends[1]); gpu <= last; ++gpu) {
      gpus.push_back(gpu);
    }
  }
  return gpus;
}

} // namespace

Options parse_options(int argc, char **argv) {
  constexpr int most_nodes = 65536;
  cxxopts::Options parser("gpuccl-info",
                          "Shows whether gpuccl works here, and what it would do on a machine. "
                          "Under mpirun it shows what the job's ranks get.");
  auto add = parser.add_options();
  add("t,topology", "hwloc's, NCCL's or RCCL's XML, in place of this machine",
      cxxopts::value<std::string>(), "FILE");
  add("n,nodes", "Plan for this many such nodes", cxxopts::value<int>()->default_value("1"), "N");
  add("g,gpus", "Use only these GPUs of each node, such as 0-3,6",
      cxxopts::value<std::vector<std::string>>(), "LIST");
  add("r,rank", "The rank whose own part is shown", cxxopts::value<int>()->default_value("0"), "N");
  add("p,predict", "Predict times on this machine, as -t and -n do");
  add("json", "Print JSON");
  add("svg", "Also draw the machine and its channels", cxxopts::value<std::string>(), "FILE");
  add("verify", "Check an MSCCL schedule, and do nothing else", cxxopts::value<std::string>(),
      "FILE");

  Options options;
  const auto parsed = parse_command_line(parser, argc, argv, options.help);
  if (!parsed) {
    return options;
  }
  const cxxopts::ParseResult &given = *parsed;
  const auto file = [&](const std::string &name) {
    std::string path = given.count(name) > 0 ? given[name].as<std::string>() : "";
    if (given.count(name) > 1 || (given.count(name) == 1 && path.empty())) {
      throw std::invalid_argument("--" + name + " takes one file");
    }
    return path;
  };
  options.topology = file("topology");
  options.svg = file("svg");
  options.verify = file("verify");
  if (given.count("gpus") > 0) {
    options.gpus = gpus_in(given["gpus"].as<std::vector<std::string>>());
  }
  options.nodes = given["nodes"].as<int>();
  options.rank = given["rank"].as<int>();
  options.json = given["json"].as<bool>();
  options.predict =
      given["predict"].as<bool>() || given.count("topology") + given.count("nodes") > 0;
  if (options.nodes < 1 || options.nodes > most_nodes) {
    throw std::invalid_argument("--nodes must be from 1 to " + std::to_string(most_nodes));
  }
  if (!options.verify.empty() && given.arguments().size() > 1 + given.count("json")) {
    throw std::invalid_argument("--verify goes with no option but --json");
  }
  return options;
}

} // namespace info
