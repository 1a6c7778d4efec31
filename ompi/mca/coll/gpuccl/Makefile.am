noinst_LIBRARIES += libengine.a
libengine_a_SOURCES = \
  %D%/bridge/collectives.cpp %D%/bridge/engine.hpp %D%/bridge/messages.cpp \
  %D%/bridge/streams.cpp \
  %D%/connect/agenda.cpp %D%/connect/agenda.hpp %D%/connect/all_gather.cpp \
  %D%/connect/all_gather.hpp %D%/connect/binding.cpp %D%/connect/binding.hpp \
  %D%/connect/bootstrap.cpp %D%/connect/bootstrap.hpp %D%/connect/call_descriptor.cpp \
  %D%/connect/call_descriptor.hpp %D%/connect/cluster.cpp %D%/connect/cluster.hpp \
  %D%/connect/connections.cpp %D%/connect/connections.hpp %D%/connect/envelope.hpp \
  %D%/connect/message_context.cpp %D%/connect/message_context.hpp %D%/connect/messages.cpp \
  %D%/connect/messages.hpp %D%/connect/network.cpp %D%/connect/network.hpp %D%/connect/node.cpp \
  %D%/connect/node.hpp %D%/connect/pml_transport.cpp %D%/connect/pml_transport.hpp \
  %D%/connect/probe.cpp %D%/connect/probe.hpp %D%/connect/stall_inquiry.cpp \
  %D%/connect/stall_inquiry.hpp \
  %D%/connect/survey.cpp %D%/connect/survey.hpp %D%/connect/topology_exchange.cpp \
  %D%/connect/topology_exchange.hpp %D%/core/abandoned.hpp %D%/core/backlog.cpp \
  %D%/core/backlog.hpp %D%/core/blocking.cpp %D%/core/blocking.hpp \
  %D%/core/bridge.h %D%/core/buffer.cpp %D%/core/buffer.hpp %D%/core/call.hpp \
  %D%/core/collective.cpp %D%/core/collective.hpp %D%/core/communicator.cpp \
  %D%/core/communicator.hpp %D%/core/description.cpp %D%/core/description.hpp \
  %D%/core/element_buffer.hpp %D%/core/error.hpp %D%/core/failure.hpp %D%/core/guarded.hpp \
  %D%/core/gpu_groups.cpp %D%/core/gpu_groups.hpp %D%/core/graph.cpp %D%/core/graph.hpp \
  %D%/core/hierarchical_run.cpp %D%/core/hierarchical_run.hpp %D%/core/job_report.cpp \
  %D%/core/job_report.hpp %D%/core/kept_call.cpp \
  %D%/core/kept_call.hpp %D%/core/layout.cpp %D%/core/layout.hpp %D%/core/mates_stage.cpp \
  %D%/core/mates_stage.hpp %D%/core/network_run.cpp %D%/core/network_run.hpp \
  %D%/core/node_queue.cpp %D%/core/node_queue.hpp %D%/core/operation.cpp %D%/core/operation.hpp \
  %D%/core/outline.cpp %D%/core/outline.hpp %D%/core/parameters.cpp %D%/core/parameters.hpp \
  %D%/core/part.cpp %D%/core/part.hpp %D%/core/process.cpp %D%/core/process.hpp \
  %D%/core/progress_thread.cpp %D%/core/progress_thread.hpp %D%/core/report.cpp \
  %D%/core/report.hpp %D%/core/signature.cpp %D%/core/signature.hpp %D%/core/stage_run.cpp \
  %D%/core/stage_run.hpp %D%/core/stalled_calls.hpp \
  %D%/core/watchdog.cpp %D%/core/watchdog.hpp %D%/exec/all_pairs_run.cpp %D%/exec/all_pairs_run.hpp \
  %D%/exec/average_marks.cpp \
  %D%/exec/average_marks.hpp %D%/exec/block_packer.cpp %D%/exec/block_packer.hpp \
  %D%/exec/chunk_users.hpp %D%/exec/exchange.cpp %D%/exec/exchange.hpp \
  %D%/exec/exchange_program.cpp %D%/exec/exchange_program.hpp %D%/exec/host_peer.cpp \
  %D%/exec/host_peer.hpp %D%/exec/host_run.cpp %D%/exec/host_run.hpp %D%/exec/kernel_run.hpp \
  %D%/exec/launcher.hpp %D%/exec/ordered_reduction.cpp %D%/exec/ordered_reduction.hpp \
  %D%/exec/packed_run.cpp %D%/exec/packed_run.hpp %D%/exec/packer.cpp %D%/exec/packer.hpp \
  %D%/exec/pipeline.cpp %D%/exec/pipeline.hpp %D%/exec/program_writer.cpp \
  %D%/exec/program_writer.hpp %D%/exec/reduce_local.cpp %D%/exec/reduce_local.hpp \
  %D%/exec/schedule_launch.cpp %D%/exec/schedule_launch.hpp %D%/exec/schedule_program.cpp \
  %D%/exec/schedule_program.hpp %D%/exec/schedule_run.cpp %D%/exec/schedule_run.hpp \
  %D%/exec/staging.cpp %D%/exec/staging.hpp %D%/exec/stock_run.cpp %D%/exec/stock_run.hpp \
  %D%/p2p/bridge.h %D%/p2p/links.cpp %D%/p2p/links.hpp %D%/p2p/mailbox.hpp \
  %D%/p2p/message.cpp %D%/p2p/message.hpp \
  %D%/p2p/message_pool.hpp %D%/p2p/messenger.cpp %D%/p2p/messenger.hpp \
  %D%/p2p/receive.cpp %D%/p2p/receive.hpp %D%/p2p/send.cpp %D%/p2p/send.hpp \
  %D%/p2p/unexpected.cpp %D%/p2p/unexpected.hpp \
  %D%/plan/algorithms/patterns.cpp %D%/plan/algorithms/patterns.hpp %D%/plan/algorithms/serve.cpp \
  %D%/plan/algorithms/serve.hpp %D%/plan/algorithms/servers.cpp %D%/plan/algorithms/servers.hpp \
  %D%/plan/algorithms/stream_round.cpp %D%/plan/algorithms/stream_round.hpp \
  %D%/plan/network_plan.cpp %D%/plan/network_plan.hpp %D%/plan/node_plan.cpp \
  %D%/plan/node_plan.hpp %D%/plan/node_plan_schedules.cpp %D%/plan/peer_blocks.cpp \
  %D%/plan/peer_blocks.hpp %D%/plan/planner.cpp %D%/plan/planner.hpp \
  %D%/plan/schedule/batch_writer.cpp %D%/plan/schedule/batch_writer.hpp \
  %D%/plan/schedule/blocks.hpp %D%/plan/schedule/cost_model.cpp %D%/plan/schedule/cost_model.hpp \
  %D%/plan/schedule/kinds.h %D%/plan/schedule/transfer.hpp %D%/plan/topology_cache.cpp \
  %D%/plan/topology_cache.hpp %D%/plan/wiring_facts.hpp \
  %D%/stream/connector.cpp %D%/stream/connector.hpp \
  %D%/stream/copier.hpp %D%/stream/deadlock_detector.cpp %D%/stream/deadlock_detector.hpp \
  %D%/stream/dispatcher.cpp %D%/stream/dispatcher.hpp %D%/stream/host_task.cpp \
  %D%/stream/host_task.hpp %D%/stream/job_writer.cpp %D%/stream/job_writer.hpp \
  %D%/stream/job_writer_network.cpp %D%/stream/job_writer_schedules.cpp %D%/stream/launch_timer.hpp \
  %D%/stream/p2p_relay.cpp \
  %D%/stream/p2p_relay.hpp %D%/stream/p2p_writer.cpp %D%/stream/p2p_writer.hpp \
  %D%/stream/proxy.cpp %D%/stream/proxy.hpp %D%/stream/proxy_fifo.hpp %D%/stream/proxy_task.hpp \
  %D%/stream/regions.cpp %D%/stream/regions.hpp %D%/stream/request.hpp \
  %D%/stream/resource_tracker.cpp %D%/stream/resource_tracker.hpp %D%/stream/schedule_carrier.cpp \
  %D%/stream/schedule_carrier.hpp %D%/stream/staging_copies.cpp %D%/stream/staging_copies.hpp \
  %D%/stream/status_page.cpp %D%/stream/status_page.hpp %D%/stream/stream_context.cpp \
  %D%/stream/stream_context.hpp %D%/stream/stream_serializer.cpp %D%/stream/stream_serializer.hpp \
  %D%/stream/submission.cpp %D%/stream/submission.hpp %D%/stream/ticket.hpp
libengine_a_CXXFLAGS = $(AM_CXXFLAGS) $(HWLOC_CFLAGS) $(LTO_FLAGS) -fvisibility=hidden

component_PROGRAMS = lib/openmpi/mca_coll_gpuccl.so
lib_openmpi_mca_coll_gpuccl_so_SOURCES = \
  %D%/mca/arguments.h %D%/mca/checks.c %D%/mca/compatibility.c %D%/mca/component.c \
  %D%/mca/datatypes.c %D%/mca/entries.c %D%/mca/glue.h %D%/mca/guest.c %D%/mca/handles.c \
  %D%/mca/handles.h %D%/mca/host.c %D%/mca/messages.c %D%/mca/module.c %D%/mca/pml.c %D%/mca/pml.h \
  %D%/mca/pml_below.c %D%/mca/pml_request.c %D%/mca/request.c %D%/mca/requests.h %D%/mca/roll_call.c %D%/mca/finalize.c %D%/mca/stock.c \
  %D%/mca/streams.c %D%/mca/tags.c %D%/mca/versions.h
lib_openmpi_mca_coll_gpuccl_so_CPPFLAGS = $(AM_CPPFLAGS) $(VERSION_CPPFLAGS) $(OMPI_CPPFLAGS) \
  $(HWLOC_CFLAGS) -idirafter $(srcdir)/%D%/mca/stand_ins
lib_openmpi_mca_coll_gpuccl_so_LDADD = libengine.a libschedule.a $(topo_libraries) $(common_library) \
  $(OMPI_LIBS) $(OMPI_INTERNAL_LIBS)
lib_openmpi_mca_coll_gpuccl_so_LINK = $(CXX) $(AM_CXXFLAGS) $(LTO_FLAGS) $(CXXFLAGS) $(LDFLAGS) \
  $(shared_object) $(public_names) -Wl,-z,defs,-soname,mca_coll_gpuccl.so $(private_rpath) -o $@
EXTRA_lib_openmpi_mca_coll_gpuccl_so_DEPENDENCIES = libtopo.a $(common_library)

api_library = lib/libgpuccl.so.0
apidir = $(libdir)
api_PROGRAMS = lib/libgpuccl.so.0
lib_libgpuccl_so_0_SOURCES = %D%/api/gpuccl.c %D%/api/gpuccl_cpu.cpp %D%/api/streams.c \
  %D%/api/interposed.c
lib_libgpuccl_so_0_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS)
lib_libgpuccl_so_0_LDFLAGS = $(shared_object) $(public_names) -Wl,-soname,libgpuccl.so.0 \
  -Wl,-rpath,'$$ORIGIN/openmpi:$$ORIGIN/gpuccl:$(componentdir):$(pkglibdir)'
lib_libgpuccl_so_0_LDADD = lib/openmpi/mca_coll_gpuccl.so $(common_library) $(OMPI_LIBS)
include_HEADERS = %D%/api/gpuccl.h %D%/api/gpuccl_cpu.h
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = gpuccl.pc

install-data-hook:
	ln -sf libgpuccl.so.0 "$(DESTDIR)$(libdir)/libgpuccl.so"
uninstall-hook:
	rm -f "$(DESTDIR)$(libdir)/libgpuccl.so"

EXTRA_DIST += %D%/mca/stand_ins
