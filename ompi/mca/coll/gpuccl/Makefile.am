noinst_LIBRARIES += libengine.a
libengine_a_SOURCES = \
  %D%/algorithms/patterns.cpp %D%/algorithms/patterns.hpp %D%/algorithms/serve.cpp \
  %D%/algorithms/serve.hpp %D%/algorithms/servers.cpp %D%/algorithms/servers.hpp \
  %D%/algorithms/stream_round.cpp %D%/algorithms/stream_round.hpp %D%/engine/abandoned.hpp \
  %D%/engine/across/cluster.cpp %D%/engine/across/cluster.hpp %D%/engine/across/conversation.cpp \
  %D%/engine/across/conversation.hpp %D%/engine/across/crossing.cpp %D%/engine/across/crossing.hpp \
  %D%/engine/across/envelope.hpp %D%/engine/across/exchange.cpp %D%/engine/across/exchange.hpp \
  %D%/engine/across/host_run.cpp %D%/engine/across/host_run.hpp %D%/engine/across/inquiry.cpp \
  %D%/engine/across/inquiry.hpp %D%/engine/across/itinerary.cpp %D%/engine/across/itinerary.hpp \
  %D%/engine/across/network.cpp %D%/engine/across/network.hpp %D%/engine/across/packed_run.cpp \
  %D%/engine/across/packed_run.hpp %D%/engine/across/pml_transport.cpp \
  %D%/engine/across/pml_transport.hpp %D%/engine/agenda.cpp %D%/engine/agenda.hpp \
  %D%/engine/all_gather.cpp %D%/engine/all_gather.hpp %D%/engine/atlas.cpp %D%/engine/atlas.hpp \
  %D%/engine/average_marks.cpp %D%/engine/average_marks.hpp %D%/engine/backlog.cpp \
  %D%/engine/backlog.hpp %D%/engine/binding.cpp %D%/engine/binding.hpp %D%/engine/blocking.cpp \
  %D%/engine/blocking.hpp %D%/engine/bootstrap.cpp %D%/engine/bootstrap.hpp %D%/engine/bridge.cpp \
  %D%/engine/bridge.h %D%/engine/buffer.cpp %D%/engine/buffer.hpp %D%/engine/call.hpp \
  %D%/engine/chunk_users.hpp %D%/engine/collective.cpp %D%/engine/collective.hpp \
  %D%/engine/communicator.cpp %D%/engine/communicator.hpp %D%/engine/connections.cpp \
  %D%/engine/connections.hpp %D%/engine/description.cpp %D%/engine/description.hpp \
  %D%/engine/element_buffer.hpp %D%/engine/engine.hpp %D%/engine/error.hpp %D%/engine/failure.hpp \
  %D%/engine/graph.cpp %D%/engine/graph.hpp %D%/engine/kept_call.cpp %D%/engine/kept_call.hpp \
  %D%/engine/kernel_run.hpp %D%/engine/launcher.hpp %D%/engine/layout.cpp %D%/engine/layout.hpp \
  %D%/engine/legs.cpp %D%/engine/legs.hpp %D%/engine/meeting.cpp %D%/engine/meeting.hpp \
  %D%/engine/messages.cpp %D%/engine/messages.hpp %D%/engine/node.cpp %D%/engine/node.hpp \
  %D%/engine/offer.cpp %D%/engine/offer.hpp %D%/engine/operation.cpp %D%/engine/operation.hpp \
  %D%/engine/ordered_reduction.cpp %D%/engine/ordered_reduction.hpp %D%/engine/outline.cpp \
  %D%/engine/outline.hpp %D%/engine/packer.cpp %D%/engine/packer.hpp %D%/engine/parameters.cpp \
  %D%/engine/parameters.hpp %D%/engine/pipeline.cpp %D%/engine/pipeline.hpp \
  %D%/engine/planning.cpp %D%/engine/planning.hpp %D%/engine/probe.cpp %D%/engine/probe.hpp \
  %D%/engine/process.cpp %D%/engine/process.hpp %D%/engine/program_writer.cpp \
  %D%/engine/program_writer.hpp %D%/engine/progress_thread.cpp %D%/engine/progress_thread.hpp \
  %D%/engine/reduce_local.cpp %D%/engine/reduce_local.hpp %D%/engine/report.cpp \
  %D%/engine/report.hpp %D%/engine/route.cpp %D%/engine/route.hpp %D%/engine/route_to_schedule.cpp \
  %D%/engine/schedule_launch.cpp %D%/engine/schedule_launch.hpp %D%/engine/schedule_layout.cpp \
  %D%/engine/schedule_layout.hpp %D%/engine/schedule_program.cpp %D%/engine/schedule_program.hpp \
  %D%/engine/schedule_run.cpp %D%/engine/schedule_run.hpp %D%/engine/signature.cpp \
  %D%/engine/signature.hpp %D%/engine/staging.cpp %D%/engine/staging.hpp %D%/engine/stock_run.cpp \
  %D%/engine/stock_run.hpp %D%/engine/stream/bridge.cpp %D%/engine/stream/copier.hpp \
  %D%/engine/stream/detours.cpp %D%/engine/stream/detours.hpp %D%/engine/stream/dispatcher.cpp \
  %D%/engine/stream/dispatcher.hpp %D%/engine/stream/endpoint.cpp %D%/engine/stream/endpoint.hpp \
  %D%/engine/stream/host_task.cpp %D%/engine/stream/host_task.hpp %D%/engine/stream/job_writer.cpp \
  %D%/engine/stream/job_writer.hpp %D%/engine/stream/job_writer_schedules.cpp \
  %D%/engine/stream/keeper.cpp %D%/engine/stream/keeper.hpp %D%/engine/stream/mail_relay.cpp \
  %D%/engine/stream/mail_relay.hpp %D%/engine/stream/mail_writer.cpp \
  %D%/engine/stream/mail_writer.hpp %D%/engine/stream/proxy.cpp %D%/engine/stream/proxy.hpp \
  %D%/engine/stream/proxy_mailbox.hpp %D%/engine/stream/proxy_task.hpp \
  %D%/engine/stream/regions.cpp %D%/engine/stream/regions.hpp %D%/engine/stream/request.hpp \
  %D%/engine/stream/schedule_carrier.cpp %D%/engine/stream/schedule_carrier.hpp \
  %D%/engine/stream/sentry.cpp %D%/engine/stream/sentry.hpp %D%/engine/stream/strand.cpp \
  %D%/engine/stream/strand.hpp %D%/engine/stream/submission.cpp %D%/engine/stream/submission.hpp \
  %D%/engine/stream/ticket.hpp %D%/engine/stream_order.cpp %D%/engine/stream_order.hpp \
  %D%/engine/topology_exchange.cpp %D%/engine/topology_exchange.hpp %D%/engine/vigil.cpp \
  %D%/engine/vigil.hpp %D%/engine/wiring_facts.hpp %D%/schedule/batch_writer.cpp \
  %D%/schedule/batch_writer.hpp %D%/schedule/blocks.hpp %D%/schedule/cost_model.cpp \
  %D%/schedule/cost_model.hpp %D%/schedule/kinds.h %D%/schedule/transfer.hpp
libengine_a_CXXFLAGS = $(AM_CXXFLAGS) $(HWLOC_CFLAGS) $(LTO_FLAGS) -fvisibility=hidden

component_PROGRAMS = lib/openmpi/mca_coll_gpuccl.so
lib_openmpi_mca_coll_gpuccl_so_SOURCES = \
  %D%/mca/compatibility.c %D%/mca/component.c %D%/mca/datatypes.c %D%/mca/entries.c \
  %D%/mca/glue.h %D%/mca/guest.c %D%/mca/handles.c %D%/mca/handles.h %D%/mca/host.c \
  %D%/mca/module.c %D%/mca/request.c %D%/mca/roll_call.c %D%/mca/stock.c %D%/mca/tags.c \
  %D%/mca/arguments.h %D%/mca/checks.c %D%/mca/streams.c %D%/mca/versions.h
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
lib_libgpuccl_so_0_SOURCES = %D%/api/gpuccl.c %D%/api/gpuccl_cpu.cpp %D%/api/streams.c
lib_libgpuccl_so_0_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS)
lib_libgpuccl_so_0_LDFLAGS = $(shared_object) $(public_names) -Wl,-soname,libgpuccl.so.0 \
  -Wl,-rpath,'$$ORIGIN/openmpi:$$ORIGIN/gpuccl:$(componentdir):$(pkglibdir)'
lib_libgpuccl_so_0_LDADD = lib/openmpi/mca_coll_gpuccl.so $(common_library)
include_HEADERS = %D%/api/gpuccl.h %D%/api/gpuccl_cpu.h
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = gpuccl.pc

install-data-hook:
	ln -sf libgpuccl.so.0 "$(DESTDIR)$(libdir)/libgpuccl.so"
uninstall-hook:
	rm -f "$(DESTDIR)$(libdir)/libgpuccl.so"

EXTRA_DIST += %D%/mca/stand_ins
