#include "plan/schedule/msccl_lanes.hpp"

#include "plan/schedule/lane_writer.hpp"
#include "plan/schedule/msccl.hpp"

#include <array>
#include <map>

namespace gpuccl::msccl {
namespace {

using planner::ScheduleError;
using planner::Site;
using std::to_string;
using xml::Element;

struct StepType {
  std::string_view name;
  bool receives, reads, accumulates, writes, sends;
};
constexpr std::array<StepType, 9> step_types{{{"s", false, true, false, false, true},
                                              {"r", true, false, false, true, false},
                                              {"rcs", true, false, false, true, true},
                                              {"rrs", true, true, false, false, true},
                                              {"rrc", true, true, false, true, false},
                                              {"rrcs", true, true, false, true, true},
                                              {"cpy", false, true, false, true, false},
                                              {"re", false, true, true, true, false},
                                              {"nop", false, false, false, false, false}}};

struct AreaName {
  std::string_view name;
  Area area;
};
constexpr std::array<AreaName, 3> areas{
    {{"i", Area::input}, {"o", Area::output}, {"s", Area::scratch}}};

/// The children of that name, in the order of the attribute that numbers them.
std::vector<const Element *> numbered(const Element &parent, const std::string &name,
                                      std::string_view attribute, size_t most) {
  std::vector<const Element *> found(std::ranges::count(parent.children, name, &Element::name));
  if (found.size() > most) {
    parent.fail("<" + parent.name + "> has more than " + to_string(most) + " <" + name + ">");
  }
  for (const Element &child : parent.children) {
    if (child.name == name) {
      const Element *&place = found[child.integer(attribute, 0, std::ssize(found) - 1)];
      if (place != nullptr) {
        child.fail("<" + name + "> has the same number as that of line " + to_string(place->line));
      }
      place = &child;
    }
  }
  return found;
}

/// In place, MSCCL lays out two collectives otherwise than MPI does.
ChunkIndex locate(ChunkIndex chunk, const Schedule &part) {
  if (part.shape.in_place && part.shape.kind == gpuccl_bcast && chunk.area == Area::input) {
    return {Area::output, chunk.index};
  }
  if (part.shape.in_place && part.shape.kind == gpuccl_reduce_scatter_block &&
      chunk.area == Area::output) {
    return {Area::input, part.rank * part.shape.block_chunks + chunk.index};
  }
  return chunk;
}

/// Adds a lane that waits for all others, and then moves the rank's block to where MPI wants it.
void move_result_to_front(Schedule &part) {
  Lane mover;
  for (size_t lane = 0; lane < part.lanes.size(); ++lane) {
    if (std::vector<Step> &steps = part.lanes[lane].steps; !steps.empty()) {
      steps.back().awaited = true;
      Step &wait = mover.steps.emplace_back();
      wait.after_lane = static_cast<int16_t>(lane);
      wait.after_step = steps.size() - 1;
    }
  }
  for (uint32_t index = 0; index < part.shape.block_chunks; ++index) {
    const ChunkIndex result{Area::output, index};
    mover.steps.push_back(planner::Action().read(locate(result, part)).write(result));
  }
  part.lanes.push_back(std::move(mover));
}

Step read_step(const Element &element, const Schedule &part, Site site) {
  const StepType &type = look_up(step_types, element, "type");
  Step step;
  step.receives = type.receives;
  step.reads = type.reads;
  step.accumulates = type.accumulates;
  step.writes = type.writes;
  step.sends = type.sends;
  // Files fill the attributes that a type does not use with anything.
  if (step.writes || step.sends) {
    step.count = element.integer_or("cnt", 1, limits::count, 1);
  }
  const auto read_chunk = [&](const char *buffer, const char *offset) {
    const ChunkIndex chunk{look_up(areas, element, buffer).area,
                           static_cast<uint32_t>(element.integer(offset, 0, limits::chunks))};
    if (chunk.area == Area::scratch && chunk.index + step.count > part.shape.most_scratch_chunks) {
      throw ScheduleError(site, "it goes out of bounds: s_chunks is " +
                                    to_string(part.shape.most_scratch_chunks));
    }
    return locate(chunk, part);
  };
  if (step.reads) {
    step.source = read_chunk("srcbuf", "srcoff");
  }
  if (step.writes) {
    step.target = read_chunk("dstbuf", "dstoff");
  }
  // A file for both placements copies the rank's own block, which in place is there already.
  const planner::Cells cells(part.shape, part.rank);
  const bool idle =
      part.shape.in_place && type.name == "cpy" && cells.of(step.source) == cells.of(step.target);
  return idle ? Step{} : step;
}

} // namespace

Source::Source(const Element &algo) {
  for (const Element *gpu : numbered(algo, "gpu", "id", limits::ranks)) {
    std::vector<Block> blocks;
    for (const Element *block : numbered(*gpu, "tb", "id", limits::lanes)) {
      blocks.push_back({block, numbered(*block, "step", "s", limits::elements)});
    }
    gpus_.push_back({gpu, std::move(blocks)});
  }
}

const Element &Source::element_at(Site site) const {
  const Gpu &gpu = gpus_.at(site.rank);
  if (static_cast<size_t>(site.lane) >= gpu.blocks.size()) {
    return *gpu.element;
  }
  const Block &block = gpu.blocks[site.lane];
  return site.step < 0 ? *block.element : *block.steps.at(site.step);
}

std::vector<Schedule> Source::translate(ScheduleShape shape) const {
  std::vector<Schedule> parts;
  size_t moved = 0;
  for (int rank = 0; rank < ranks(); ++rank) {
    const Schedule &part = parts.emplace_back(translate(shape, rank));
    shape.most_lanes = std::max<uint32_t>(shape.most_lanes, part.lanes.size());
    shape.most_scratch_chunks = std::max(shape.most_scratch_chunks, part.shape.most_scratch_chunks);
    for (const Lane &lane : part.lanes) {
      for (const Step &step : lane.steps) {
        shape.most_count = std::max(shape.most_count, step.count);
        moved += step.count;
      }
    }
    if (moved > limits::chunks) {
      element_at({rank}).fail("the steps move more than " + to_string(limits::chunks) + " chunks");
    }
  }
  for (Schedule &part : parts) {
    part.shape = shape;
  }
  connect(parts);
  return parts;
}

Schedule Source::translate(const ScheduleShape &shape, int rank) const {
  const Gpu &gpu = gpus_[rank];
  Schedule part{shape, rank, std::vector<Lane>(gpu.blocks.size())};
  part.shape.most_scratch_chunks =
      gpu.element->integer_or("s_chunks", 0, limits::chunks / ranks(), 0);
  for (Site site{rank, 0}; site.lane < std::ssize(gpu.blocks); ++site.lane) {
    const Block &block = gpu.blocks[site.lane];
    Lane &lane = part.lanes[site.lane];
    lane.channel = static_cast<int>(block.element->integer_or("chan", 0, limits::channels - 1, 0));
    for (site.step = 0; site.step < std::ssize(block.steps); ++site.step) {
      lane.steps.push_back(read_step(*block.steps[site.step], part, site));
    }
  }
  for (Site site{rank, 0}; site.lane < std::ssize(gpu.blocks); ++site.lane) {
    for (site.step = 0; site.step < std::ssize(part.lanes[site.lane].steps); ++site.step) {
      add_dependency(part, site);
    }
  }
  if (shape.in_place && shape.kind == gpuccl_reduce_scatter_block && rank > 0) {
    move_result_to_front(part);
  }
  return part;
}

void Source::add_dependency(Schedule &part, Site site) const {
  const Element &element = element_at(site);
  const auto lane = static_cast<int16_t>(element.integer_or("depid", -1, limits::lanes, -1));
  if (lane == Step::no_lane) {
    return;
  }
  const int64_t step = element.integer("deps", 0, limits::elements);
  if (lane == site.lane && step < site.step) {
    return;
  }
  // A block tells how far it is only at steps with hasdep, so a wait lasts until the next of those.
  const std::vector<Block> &blocks = gpus_[site.rank].blocks;
  for (size_t told = step; lane < std::ssize(blocks) && told < blocks[lane].steps.size(); ++told) {
    if (blocks[lane].steps[told]->integer_or("hasdep", 0, 1, 0) == 1) {
      part.lanes[lane].steps[told].awaited = true;
      part.lanes[site.lane].steps[site.step].after_lane = lane;
      part.lanes[site.lane].steps[site.step].after_step = told;
      return;
    }
  }
  throw ScheduleError(site, "it waits for lane " + to_string(lane) + ", step " + to_string(step) +
                                ", which is missing or has no hasdep");
}

void Source::connect(std::vector<Schedule> &parts) const {
  // By sender, receiver and channel: the sending lane and the receiving one.
  std::map<std::array<int, 3>, std::array<int, 2>> connections;
  for (Site site; site.rank < ranks(); ++site.rank) {
    for (site.lane = 0; site.lane < std::ssize(gpus_[site.rank].blocks); ++site.lane) {
      for (const int end : {0, 1}) {
        const char *attribute = end == 0 ? "send" : "recv";
        const int peer = element_at(site).integer_or(attribute, -1, ranks() - 1, -1);
        if (peer == LaneAddress::no_rank) {
          continue;
        }
        std::array key{peer, peer, parts[site.rank].lanes[site.lane].channel};
        key.at(end) = site.rank;
        int &lane = connections.try_emplace(key, std::array{-1, -1}).first->second.at(end);
        if (lane >= 0) {
          throw ScheduleError(site, "lane " + to_string(lane) + " has the same " + attribute +
                                        " and chan");
        }
        lane = site.lane;
      }
    }
  }
  // An end with no other stays open, which the verifier refuses if a step uses it.
  for (const auto &[key, lanes] : connections) {
    if (lanes[0] >= 0 && lanes[1] >= 0) {
      parts[key[0]].lanes[lanes[0]].to = {key[1], lanes[1]};
      parts[key[1]].lanes[lanes[1]].from = {key[0], lanes[0]};
    }
  }
}

} // namespace gpuccl::msccl
