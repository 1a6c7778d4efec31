#include "test/job/job.hpp"

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <sys/wait.h>

std::string environment(const char *name) {
  const char *value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool is_built(const std::string &transport) {
  return std::filesystem::exists(environment("BUILD") + "/lib/gpuccl/gpuccl_" + transport + ".so");
}

Outcome shell(const std::string &command) {
  std::FILE *pipe = popen((command + " 2>&1 </dev/null").c_str(), "r");
  std::string output;
  for (int byte = std::fgetc(pipe); byte != EOF; byte = std::fgetc(pipe)) {
    output += static_cast<char>(byte);
  }
  const int status = pclose(pipe);
  if (const std::string log = environment("JOBS_LOG"); !log.empty()) {
    std::ofstream(log, std::ios::app) << output << '\n';
  }
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, output};
}

std::string mpirun(int ranks, const std::string &arguments) {
  return "timeout -k 5 ${TEST_TIME_LIMIT:-60} \"$MPIRUN\" --oversubscribe -np " +
         std::to_string(ranks) + " " + arguments;
}

std::string mpirun_on_loopback(int ranks, const std::string &arguments) {
  return "\"$SOURCE/test/rigs/loopback\" " + mpirun(ranks, arguments);
}

std::string with_gpuccl(const std::string &parameters) {
  std::string arguments = "--mca coll gpuccl";
  std::istringstream words(parameters);
  for (std::string word; words >> word;) {
    arguments += " --mca coll_gpuccl_" + word.replace(word.find('='), 1, " ");
  }
  return arguments;
}

std::string bench(const std::string &arguments) {
  return " \"$BUILD/bin/gpuccl-bench\" " + arguments;
}

std::string scenario(const std::string &name) {
  return " \"$BUILD/bin/mpi-tests\" --gtest_filter=Scenario." + name;
}

size_t occurrences(const std::string &text, const std::string &part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) {
    ++count;
  }
  return count;
}
