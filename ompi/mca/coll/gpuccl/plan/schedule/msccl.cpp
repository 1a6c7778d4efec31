#include "plan/schedule/msccl.hpp"

#include "plan/schedule/buffers.hpp"
#include "plan/schedule/msccl_lanes.hpp"

#include <array>

namespace gpuccl::msccl {
namespace {

constexpr xml::Limits xml_limits{.bytes = limits::file_bytes, .elements = limits::elements};

template <class Value> struct Named {
  std::string_view name;
  Value value;
};

constexpr std::array<Named<gpuccl_kind>, 9> collectives{
    {{"allreduce", gpuccl_allreduce},
     {"allgather", gpuccl_allgather},
     {"reducescatter", gpuccl_reduce_scatter_block},
     {"reduce_scatter", gpuccl_reduce_scatter_block},
     {"alltoall", gpuccl_alltoall},
     {"reduce", gpuccl_reduce},
     {"broadcast", gpuccl_bcast},
     {"gather", gpuccl_gather},
     {"scatter", gpuccl_scatter}}};

constexpr std::array<Named<Protocol>, 3> protocols{
    {{"Simple", Protocol::simple}, {"LL", Protocol::ll}, {"LL128", Protocol::ll128}}};

ScheduleShape read_shape(const xml::Element &algo, const Source &source) {
  ScheduleShape shape;
  shape.kind = look_up(collectives, algo, "coll").value;
  shape.ranks = static_cast<int>(algo.integer("ngpus", 1, limits::ranks));
  if (shape.ranks != source.ranks()) {
    algo.fail("ngpus is " + std::to_string(shape.ranks) + ", but there are " +
              std::to_string(source.ranks()) + " <gpu>");
  }
  if (planner::has_root(shape.kind)) {
    shape.root = static_cast<int>(algo.integer_or("root", 0, shape.ranks - 1, 0));
  }
  const int64_t chunks = algo.integer("nchunksperloop", 1, limits::chunks / shape.ranks);
  const int blocks = planner::most_blocks(shape.kind, shape.ranks);
  if (chunks % blocks != 0) {
    algo.fail("nchunksperloop is not a multiple of ngpus");
  }
  shape.block_chunks = chunks / blocks;
  for (int rank = 0; rank < shape.ranks; ++rank) {
    const xml::Element &gpu = source.element_at({rank});
    for (const char *attribute : {"i_chunks", "o_chunks"}) {
      if (gpu.integer_or(attribute, 0, limits::chunks, 0) > chunks) {
        gpu.fail(std::string(attribute) + " is more than nchunksperloop");
      }
    }
  }
  return shape;
}

Program read_heading(const xml::Element &algo) {
  Program program;
  program.file = algo.file;
  program.name = algo.find("name").value_or("");
  program.protocol = look_up(protocols, algo, "proto").value;
  program.least_bytes = algo.integer_or("minBytes", 0, INT64_MAX, 0);
  if (const int64_t most = algo.integer_or("maxBytes", 0, INT64_MAX, 0); most > 0) {
    program.most_bytes = most;
  }
  if (program.least_bytes > program.most_bytes) {
    algo.fail("minBytes is more than maxBytes");
  }
  return program;
}

} // namespace

std::vector<Program> parse(std::string_view text, const std::string &file) {
  const xml::Element algo = xml::parse(text, file, xml_limits);
  if (algo.name != "algo") {
    algo.fail("an MSCCL schedule begins with <algo>, not with " + xml::quoted(algo.name));
  }
  const Source source(algo);
  ScheduleShape shape = read_shape(algo, source);
  // msccl-tools writes only `inplace`, and means the one or the other.
  const bool in_place = algo.integer_or("inplace", 0, 1, 0) == 1;
  const bool out_of_place = algo.integer_or("outofplace", 0, 1, in_place ? 0 : 1) == 1;
  if (!in_place && !out_of_place) {
    algo.fail("it is neither in place nor out of place");
  }

  std::vector<Program> programs;
  for (const bool overlaid : {false, true}) {
    if (!(overlaid ? in_place : out_of_place)) {
      continue;
    }
    shape.in_place = overlaid;
    Program &program = programs.emplace_back(read_heading(algo));
    try {
      program.parts = source.translate(shape);
      program.proof = planner::verify(program.parts);
    } catch (const planner::ScheduleError &error) {
      source.element_at(error.site())
          .fail(error.what() + std::string(overlaid ? " (in place)" : " (out of place)"));
    }
  }
  return programs;
}

std::vector<Program> read(const std::string &path) {
  return parse(xml::read_text(path, xml_limits), path);
}

} // namespace gpuccl::msccl
