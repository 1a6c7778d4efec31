// What the tools' command lines have in common.
#pragma once

#include <cxxopts.hpp>
#include <optional>

/// Adds --help, and gives nothing if that was asked for.
inline std::optional<cxxopts::ParseResult> parse_command_line(cxxopts::Options &parser, int argc,
                                                              char **argv) {
  parser.add_options()("h,help", "Print this");
  cxxopts::ParseResult given = parser.parse(argc, argv);
  if (given.count("help") > 0) {
    return std::nullopt;
  }
  if (!given.unmatched().empty()) {
    throw std::invalid_argument("\"" + given.unmatched().front() + "\" is not an option");
  }
  return given;
}
