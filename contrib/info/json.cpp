#include "contrib/info/formats.hpp"
#include "plan/schedule/buffers.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

namespace info {
namespace {

using Json = nlohmann::ordered_json;

/// Bandwidths are left exact, so that sums over a link can be checked against its capacity.
double rounded(double value) { return std::round(value * 1000) / 1000; }

Json index_or_null(int index) { return index == topo::none ? Json() : Json(index); }

std::string printed(const Json &json) {
  // A file's name need not be UTF-8.
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

void add_machine(const Report &report, Json &json) {
  const topo::Machine &machine = report.machine;
  json["devices"] = json["links"] = json["nics"] = Json::array();
  for (size_t index = 0; index < report.gpus.size(); ++index) {
    const int gpu = report.gpus[index];
    json["devices"].push_back({{"gpu", gpu},
                               {"bus_id", report.bus_id_of(gpu)},
                               {"architecture", machine.gpus[gpu].architecture},
                               {"cpu", std::stoi(report.cpu_above(machine.gpus[gpu].device))},
                               {"nics", report.plan.nics_of_gpu[index]}});
  }
  for (const topo::Bond &bond : machine.bonds) {
    const topo::LinkTraits traits = traits_of(bond.type);
    json["links"].push_back(
        {{"from", bond.gpu},
         {"to", bond.peer == topo::Bond::nvswitch ? Json("nvswitch") : Json(bond.peer)},
         {"type", traits.name},
         {"count", bond.count},
         {"capacity", bond.count * bond.rate * traits.efficiency},
         {"doubtful", bond.doubtful}});
  }
  for (const topo::Nic &nic : machine.nics) {
    json["nics"].push_back({{"name", nic.name},
                            {"bus_id", machine.devices[nic.device].id},
                            {"cpu", std::stoi(report.cpu_above(nic.device))},
                            {"gigabits", rounded(nic.rate * 8)},
                            {"gpu_direct", nic.gpu_direct}});
  }
}

/// `name` is "ring" or "tree".
void add_channels(const Report &report, const std::vector<topo::Channel> &channels,
                  const std::string &name, Json &json) {
  Json orders = Json::array();
  Json paths = Json::array();
  Json nics = Json::array();
  for (const topo::Channel &channel : channels) {
    orders.push_back(report.order_of(channel));
    paths.push_back(name_of(channel.kind));
    nics.push_back({index_or_null(channel.entry_nic), index_or_null(channel.exit_nic)});
  }
  json[name + "s"] = orders;
  json[name + "_bandwidth"] = channels.empty() ? 0 : channels.front().bandwidth;
  json[name + "_paths"] = paths;
  json[name + "_nics"] = nics;
}

Json json_of(const planner::Choice &choice) {
  const bool scheduled = choice.method->write != nullptr;
  return {{"algorithm", choice.method->name},
          {"protocol", scheduled ? Json(planner::name_of(choice.protocol)) : Json()},
          {"channels", scheduled ? Json(choice.channels) : Json()},
          {"microseconds", rounded(choice.microseconds)}};
}

Json json_of(const RankPart &part) {
  Json json{{"rank", part.rank}, {"node", part.node}};
  for (const auto &[parent, children] : part.trees) {
    json["trees"].push_back(
        {{"parent", index_or_null(parent)},
         {"children", {index_or_null(children[0]), index_or_null(children[1])}}});
  }
  json["allreduce"] = json_of(part.choice);
  json["allreduce"].update({{"lanes", part.lanes}, {"steps", part.steps}});
  return json;
}

} // namespace

std::string as_json(const Report &report) {
  Json json{{"version", PACKAGE_VERSION}, {"nodes", report.nodes}, {"gpus", report.gpus.size()}};
  add_channels(report, report.plan.rings, "ring", json);
  json["ring_bound"] = report.plan.ring_bound;
  add_channels(report, report.plan.trees, "tree", json);
  add_machine(report, json);
  json["rank"] = report.part ? json_of(*report.part) : Json();
  json["choices"] = Json::array();
  for (const Prediction &prediction : report.predictions) {
    Json entry{{"collective", planner::name_of(prediction.kind)},
               {"bytes", prediction.block_bytes}};
    entry.update(json_of(prediction.choice));
    if (prediction.is_exchange) {
      entry.update({{"algorithm", "exchange"}, {"protocol", Json()}, {"channels", Json()}});
    }
    entry["bus_bandwidth"] = rounded(prediction.bus_bandwidth);
    json["choices"].push_back(entry);
  }
  json["notes"] = report.machine.notes;
  for (const auto &[name, problem, devices] : report.back_ends) {
    json["back_ends"].push_back({{"name", name},
                                 {"usable", problem.empty()},
                                 {"problem", problem.empty() ? Json() : Json(problem)},
                                 {"devices", devices}});
  }
  if (!report.back_ends.empty()) {
    json["slowdowns"] = report.slowdowns;
    json["open_mpi"] = {{"version", report.open_mpi.version},
                        {"finds_gpuccl", report.open_mpi.finds_gpuccl},
                        {"cuda_aware", report.open_mpi.cuda_aware},
                        {"rocm_aware", report.open_mpi.rocm_aware}};
  }
  for (const JobRank &rank : report.ranks) {
    json["ranks"].push_back({{"host", rank.host},
                             {"bus_id", rank.bus_id},
                             {"visible_gpus", rank.visible_gpus},
                             {"small_path", rank.small_path},
                             {"large_path", rank.large_path},
                             {"plan", rank.plan}});
  }
  return printed(json);
}

std::string as_json(const std::vector<gpuccl::msccl::Program> &programs) {
  Json json;
  for (const gpuccl::msccl::Program &program : programs) {
    json["programs"].push_back({{"file", program.file},
                                {"name", program.name},
                                {"collective", planner::name_of(program.shape().kind)},
                                {"ranks", program.shape().ranks},
                                {"in_place", program.shape().in_place},
                                {"hops", program.proof.hops},
                                {"same_bits", program.proof.same_bits}});
  }
  return printed(json);
}

} // namespace info
