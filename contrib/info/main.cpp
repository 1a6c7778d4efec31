// gpuccl-info: runs the production planner on this machine or on a description, and shows the plan.
#include "contrib/info/formats.hpp"
#include "contrib/info/open_mpi.hpp"

#include <cstring>
#include <fstream>
#include <iostream>

namespace {

void write_file(const std::string &path, const std::string &text) {
  if (!(std::ofstream(path) << text << std::flush)) {
    throw std::runtime_error(path + ": cannot be written: " + std::strerror(errno));
  }
}

std::string run(const info::Options &options) {
  if (!options.help.empty()) {
    return options.help;
  }
  if (!options.verify.empty()) {
    const auto programs = gpuccl::msccl::read(options.verify);
    return options.json ? info::as_json(programs) : info::as_text(programs);
  }
  std::optional<info::Job> job;
  const bool local = options.topology.empty();
  if (local && info::was_launched() && !(job = info::try_job())) {
    return "";
  }
  info::Report report = info::make_report(options, job);
  if (local) {
    report.open_mpi = job ? job->open_mpi : info::ask_open_mpi();
  }
  if (!options.svg.empty()) {
    write_file(options.svg, info::as_svg(report));
  }
  return options.json ? info::as_json(report) : info::as_text(report);
}

} // namespace

int main(int argc, char **argv) {
  try {
    if (!(std::cout << run(info::parse_options(argc, argv)) << std::flush)) {
      throw std::runtime_error(std::string("cannot write the output: ") + std::strerror(errno));
    }
    return 0;
  } catch (const std::exception &error) {
    std::cerr << "gpuccl-info: " << error.what() << "\n";
    return 1;
  }
}
