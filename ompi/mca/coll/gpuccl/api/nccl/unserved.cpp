// The host functions that gpuccl does not serve. They are here so that none of its handles reaches
// the real library. None reads its arguments, so they need no declarations.
#include "api/nccl/errors.hpp"

namespace {

ncclResult_t refuse(const char *function, const char *what) {
  return gpuccl::nccl::guarded(function, [&] {
    throw gpuccl::nccl::Error(ncclInvalidUsage, std::string("gpuccl does not serve ") + what);
  });
}

constexpr const char *device_api = "the device API";
constexpr const char *one_sided = "one-sided calls";
constexpr const char *growing = "growing a communicator. Make a new one";
constexpr const char *suspending = "suspending a communicator, or counting its memory";
constexpr const char *parameters =
    "NCCL's parameters. Its own are in ompi_info --param coll gpuccl";
constexpr const char *msccl = "MSCCL's calls. It reads such files from coll_gpuccl_schedules";

} // namespace

/// Ranks, this one's place, and their distance.
struct __attribute__((visibility("default"))) Team {
  int numbers[3];
};

#define REFUSE(name, what)                                                                         \
  ncclResult_t name() { return refuse(#name, what); }
// These have no result to fail with.
#define REFUSE_WITH(name, value)                                                                   \
  decltype(value) name() { return refuse(#name, device_api), value; }

extern "C" {
#pragma GCC visibility push(default)

REFUSE(ncclCommQueryProperties, device_api)
REFUSE(ncclDevCommCreate, device_api)
REFUSE(ncclDevCommDestroy, device_api)
REFUSE(ncclGetCftDeviceLeInfo, device_api)
REFUSE(ncclGetLsaDevicePointer, device_api)
REFUSE(ncclGetLsaMultimemDevicePointer, device_api)
REFUSE(ncclGetMultimemDeviceLeInfo, device_api)
REFUSE(ncclGetMultimemDevicePointer, device_api)
REFUSE(ncclGetPeerDeviceLeInfo, device_api)
REFUSE(ncclGetPeerDevicePointer, device_api)
REFUSE(ncclGinBarrierCreateRequirement, device_api)
REFUSE(ncclGinInboxA2ACreateRequirement, device_api)
REFUSE(ncclGinOutboxCreateRequirement, device_api)
REFUSE(ncclLLA2ACreateRequirement, device_api)
REFUSE(ncclLsaBarrierCreateRequirement, device_api)
REFUSE_WITH(ncclLLA2ACalcSlots, 0)
REFUSE_WITH(ncclTeamCft, Team{})
REFUSE_WITH(ncclTeamCftMultimem, Team{})
REFUSE_WITH(ncclTeamLsa, Team{})
REFUSE_WITH(ncclTeamRail, Team{})
REFUSE_WITH(ncclTeamWorld, Team{})
REFUSE_WITH(ncclTeamRankToLsa, -1)
REFUSE_WITH(ncclTeamRankToWorld, -1)

REFUSE(ncclPutSignal, one_sided)
REFUSE(ncclSignal, one_sided)
REFUSE(ncclWaitSignal, one_sided)
REFUSE(ncclCommGetUniqueId, growing)
REFUSE(ncclCommGrow, growing)
REFUSE(ncclCommMemStats, suspending)
REFUSE(ncclCommResume, suspending)
REFUSE(ncclCommSuspend, suspending)
REFUSE(ncclSetEncryption, "encryption")
REFUSE(ncclResetDebugInit, "changing NCCL_DEBUG")
REFUSE(ncclResetDebugInitInternal, "changing NCCL_DEBUG")

REFUSE(ncclParamBind, parameters)
REFUSE(ncclParamDumpAll, parameters)
REFUSE(ncclParamGet, parameters)
REFUSE(ncclParamGetAllParameterKeys, parameters)
REFUSE(ncclParamGetI8, parameters)
REFUSE(ncclParamGetI16, parameters)
REFUSE(ncclParamGetI32, parameters)
REFUSE(ncclParamGetI64, parameters)
REFUSE(ncclParamGetParameter, parameters)
REFUSE(ncclParamGetStr, parameters)
REFUSE(ncclParamGetU8, parameters)
REFUSE(ncclParamGetU16, parameters)
REFUSE(ncclParamGetU32, parameters)
REFUSE(ncclParamGetU64, parameters)

REFUSE(ncclAllReduceWithBias, "a bias")
REFUSE(mscclLoadAlgo, msccl)
REFUSE(mscclRunAlgo, msccl)
REFUSE(mscclUnloadAlgo, msccl)

/// It ends the group, and none of the calls runs.
ncclResult_t ncclGroupSimulateEnd() {
  const ncclResult_t result = refuse(__func__, "estimates of time");
  ncclGroupEnd();
  return result;
}

#pragma GCC visibility pop
}
