// What the tools' command lines have in common.
#pragma once

#include <cxxopts.hpp>
#include <optional>

/// Adds --help and --version. If one was asked for it gives nothing, and puts the text in `answer`.
inline std::optional<cxxopts::ParseResult> parse_command_line(cxxopts::Options &parser, int argc,
                                                              char **argv, std::string &answer) {
  parser.add_options()("h,help", "Print this")("version", "Print gpuccl's version");
  cxxopts::ParseResult given = parser.parse(argc, argv);
  if (given.count("help") + given.count("version") > 0) {
    answer = given.count("help") > 0 ? parser.help() : "gpuccl " PACKAGE_VERSION "\n";
    return std::nullopt;
  }
  if (!given.unmatched().empty()) {
    throw std::invalid_argument("\"" + given.unmatched().front() + "\" is not an option");
  }
  return given;
}
