#include "contrib/info/formats.hpp"
#include "contrib/info/words.hpp"
#include "plan/schedule/buffers.hpp"

#include <algorithm>
#include <map>

namespace info {
namespace {

using Row = std::vector<std::string>;
using std::to_string;

std::string section(const std::string &title, const std::vector<Row> &rows) {
  std::vector<size_t> widths;
  for (const Row &row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::string text = "\n" + title + "\n";
  for (const Row &row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      text += "  " + row[column] + std::string(widths[column] - row[column].size(), ' ');
    }
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

std::string list(const std::string &title, const Row &items) {
  return items.empty() ? "" : "\n" + title + "\n  - " + joined(items, "\n  - ") + "\n";
}

std::string bonds_of(const topo::Machine &machine, int gpu) {
  if (const int first = machine.gpu_on(machine.gpus[gpu].device); first != gpu) {
    return "those of " + to_string(first);
  }
  Row peers;
  std::string type;
  for (const topo::Bond &bond : machine.bonds) {
    if (bond.gpu == gpu || bond.peer == gpu) {
      const int peer = bond.gpu == gpu ? bond.peer : bond.gpu;
      type = std::string(traits_of(bond.type).name) + " to ";
      peers.push_back((peer == topo::Bond::nvswitch ? "NVSwitch" : to_string(peer)) +
                      (bond.count > 1 ? " (x" + to_string(bond.count) + ")" : "") +
                      (bond.doubtful ? "?" : ""));
    }
  }
  return type + joined(peers, ", ");
}

std::string gpu_section(const Report &report) {
  std::vector<Row> rows{{"GPU", "Bus id", "Model", "CPU", "NICs", "Links"}};
  for (int index = 0; index < report.plan.gpus; ++index) {
    const int gpu = report.gpus[index];
    Row nics;
    for (const int nic : report.plan.nics_of_gpu[index]) {
      nics.push_back(report.machine.nics[nic].name + " (" +
                     std::string(name_of(report.plan.to_nic[index][nic].kind)) + ")");
    }
    rows.push_back({to_string(gpu), report.bus_id_of(gpu), report.machine.gpus[gpu].architecture,
                    report.cpu_above(report.machine.gpus[gpu].device), joined(nics, ", "),
                    bonds_of(report.machine, gpu)});
  }
  return section("GPUs", rows);
}

std::string nic_section(const Report &report) {
  std::vector<Row> rows{{"NIC", "Bus id", "CPU", "Gb/s", "Reaches GPU memory"}};
  for (const topo::Nic &nic : report.machine.nics) {
    rows.push_back({nic.name, report.machine.devices[nic.device].id, report.cpu_above(nic.device),
                    fixed(nic.rate * 8, 0), nic.gpu_direct ? "yes" : "no"});
  }
  return section("NICs", rows);
}

std::string channel_section(const Report &report, bool rings) {
  const std::vector<topo::Channel> &channels = rings ? report.plan.rings : report.plan.trees;
  std::vector<Row> rows;
  for (const topo::Channel &channel : channels) {
    Row stops;
    for (const int gpu : report.order_of(channel)) {
      stops.push_back(to_string(gpu));
    }
    if (channel.entry_nic != topo::none) {
      stops.insert(stops.begin(), report.machine.nics[channel.entry_nic].name);
    }
    if (channel.exit_nic != topo::none && rings) {
      stops.push_back(report.machine.nics[channel.exit_nic].name);
    }
    rows.push_back({to_string(rows.size()) + ":", joined(stops, rings ? " > " : " - "),
                    std::string(name_of(channel.kind))});
  }
  std::string title = (rings ? "Rings: " : "Trees, each a chain within the node: ") +
                      to_string(channels.size()) + " of " + fixed(channels.front().bandwidth) +
                      " GB/s, " + fixed(total_bandwidth(channels)) + " in all";
  if (rings) {
    title += ". No rings can carry more than " + fixed(report.plan.ring_bound) + ".";
  }
  return section(title, rows);
}

Row cells_of(const planner::Choice &choice) {
  const bool scheduled = choice.method->write != nullptr;
  return {std::string(choice.method->name),
          scheduled ? std::string(planner::name_of(choice.protocol)) : "-",
          scheduled ? to_string(choice.channels) : "-"};
}

std::string prediction_section(const Report &report) {
  std::vector<Row> rows{
      {"Collective", "Block", "Algorithm", "Protocol", "Channels", "Time (us)", "Bus GB/s"}};
  for (const Prediction &prediction : report.predictions) {
    const Row choice =
        prediction.is_exchange ? Row{"exchange", "-", "-"} : cells_of(prediction.choice);
    rows.push_back({std::string(planner::name_of(prediction.kind)),
                    size_name(prediction.block_bytes), choice[0], choice[1], choice[2],
                    fixed(prediction.choice.microseconds), fixed(prediction.bus_bandwidth)});
  }
  return section("Choices and predicted times, for one rank on each GPU", rows);
}

std::string part_section(const RankPart &part, int nodes) {
  const auto node = [](int index) { return index == topo::none ? "none" : to_string(index); };
  std::vector<Row> rows;
  for (size_t tree = 0; tree < part.trees.size() && nodes > 1; ++tree) {
    const auto &[parent, children] = part.trees.at(tree);
    rows.push_back({"Tree " + to_string(tree) + " over the nodes: parent " + node(parent) +
                    ", children " + node(children[0]) + " and " + node(children[1])});
  }
  rows.push_back({"Its schedule for a large Allreduce by " + cells_of(part.choice)[0] + " has " +
                  counted(part.lanes, "lane") + " and " + counted(part.steps, "step")});
  return section("Rank " + to_string(part.rank) + ", on node " + to_string(part.node), rows);
}

std::string verdict_of(const Report &report) {
  if (!report.ranks.empty() && report.ranks.front().small_path.empty()) {
    return "Not in this job, where gpuccl is off. Give mpirun --mca coll gpuccl.";
  }
  if (!report.open_mpi.finds_gpuccl) {
    return "No: Open MPI does not find the component. Install it, or add its folder to "
           "OMPI_MCA_mca_base_component_path.";
  }
  const bool has_gpu = std::ranges::any_of(report.back_ends,
                                           [](const BackEnd &one) { return !one.devices.empty(); });
  return has_gpu ? "Yes." : "Only on host buffers, as no back end finds a GPU.";
}

std::string open_mpi_section(const Report &report) {
  const OpenMpi &mpi = report.open_mpi;
  std::vector<Row> rows{{"MPI", mpi.version},
                        {"Component", mpi.finds_gpuccl       ? "found"
                                      : report.ranks.empty() ? "not found"
                                                             : "not loaded"},
                        {"GPU-aware", mpi.cuda_aware   ? "for CUDA"
                                      : mpi.rocm_aware ? "for ROCm"
                                                       : "no, and gpuccl needs none"}};
  if (report.ranks.empty()) {
    rows.push_back(
        {"Transports", "run mpirun --mca coll gpuccl gpuccl-info to see those that a job takes"});
  }
  return "gpuccl " PACKAGE_VERSION "\n" + section("Will it work here? " + verdict_of(report), rows);
}

std::string job_section(const std::vector<JobRank> &ranks) {
  std::vector<Row> rows{{"Rank", "Host", "GPU", "GPUs visible"}};
  // The ranks that got each, which is most often all.
  std::map<Row, Row> outcomes;
  for (const JobRank &rank : ranks) {
    const std::string number = to_string(rows.size() - 1);
    rows.push_back({number, rank.host, rank.bus_id.empty() ? "none" : rank.bus_id,
                    to_string(rank.visible_gpus)});
    outcomes[{rank.small_path, rank.large_path, rank.plan}].push_back(number);
  }
  std::string text = section("This job", rows);
  for (const auto &[got, numbers] : outcomes) {
    if (!got[0].empty()) {
      text += section("An Allreduce on " +
                          (outcomes.size() == 1 ? "every rank" : "ranks " + joined(numbers, ", ")),
                      {{"8 B", got[0]},
                       {"8 MiB", got[1]},
                       {"Plan", got[2].empty() ? "none is needed" : got[2]}});
    }
  }
  return text;
}

std::string back_end_section(const Report &report) {
  std::vector<Row> rows;
  for (const auto &[name, problem, devices] : report.back_ends) {
    rows.push_back({name, !problem.empty()  ? "not usable: " + problem
                          : devices.empty() ? "usable"
                                            : joined(devices, ", ")});
  }
  return section("Back ends", rows) +
         list("What would slow gpuccl down",
              report.slowdowns.empty() ? Row{"Nothing was found."} : report.slowdowns);
}

} // namespace

std::string as_text(const Report &report) {
  std::string text;
  if (!report.back_ends.empty()) {
    text = open_mpi_section(report) + (report.ranks.empty() ? "" : job_section(report.ranks)) +
           back_end_section(report) + "\n";
  }
  text += counted(report.nodes, "node") + " of " + counted(report.gpus.size(), "GPU") + " and " +
          counted(report.machine.nics.size(), "NIC") + "\n";
  text += list("Notes", report.machine.notes);
  if (!report.gpus.empty()) {
    text += gpu_section(report);
  }
  text += nic_section(report);
  if (report.gpus.size() * report.nodes > 1) {
    text += channel_section(report, true) + channel_section(report, false);
  }
  if (report.part) {
    text += part_section(*report.part, report.nodes);
  }
  return report.predictions.empty() ? text : text + prediction_section(report);
}

std::string as_text(const std::vector<gpuccl::msccl::Program> &programs) {
  std::string text;
  for (const gpuccl::msccl::Program &program : programs) {
    const gpuccl::ScheduleShape &shape = program.shape();
    text += program.file + ": a correct " + std::string(planner::name_of(shape.kind)) + " of " +
            counted(shape.ranks, "rank") + (shape.in_place ? ", in place" : ", out of place") +
            ", with at most " + counted(program.proof.hops, "message") + " in a row" +
            (program.proof.same_bits ? "\n" : ". Its ranks may round differently.\n");
  }
  return text;
}

} // namespace info
