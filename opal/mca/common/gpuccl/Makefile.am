common_library = lib/gpuccl/libmca_common_gpuccl.so
private_PROGRAMS += lib/gpuccl/libmca_common_gpuccl.so
lib_gpuccl_libmca_common_gpuccl_so_SOURCES = \
  %D%/device/allocation.hpp %D%/device/cpu/cpu_executor.cpp %D%/device/cpu/cpu_executor.hpp \
  %D%/device/cpu/cpu_kernels.cpp %D%/device/cpu/cpu_kernels.hpp %D%/device/cpu/cpu_programs.cpp \
  %D%/device/cpu/cpu_programs.hpp %D%/device/cpu/cpu_runtime.cpp %D%/device/cpu/cpu_runtime.hpp \
  %D%/device/cpu/cpu_stream.cpp %D%/device/cpu/cpu_stream.hpp %D%/device/cpu/cpu_streams.cpp \
  %D%/device/cpu/cpu_streams.hpp %D%/device/cpu/gpu_arithmetic.hpp \
  %D%/device/cpu/guarded_memory.cpp %D%/device/cpu/guarded_memory.hpp \
  %D%/device/cpu/hardware_queue.cpp %D%/device/cpu/hardware_queue.hpp \
  %D%/device/cpu/open_imports.hpp %D%/device/deferred_free.hpp \
  %D%/device/device.hpp %D%/device/faults.cpp %D%/device/faults.hpp %D%/device/helper_thread.hpp \
  %D%/device/roctx.hpp %D%/device/runtimes.cpp %D%/device/runtimes.hpp \
  %D%/device/shared_file.cpp %D%/device/shared_file.hpp \
  %D%/device/shared_segment.cpp %D%/device/shared_segment.hpp %D%/device/stream_tools.hpp \
  %D%/device/streams.hpp %D%/device/wiring.hpp %D%/memory/exports.cpp %D%/memory/exports.hpp \
  %D%/memory/imports.cpp %D%/memory/imports.hpp %D%/memory/pool.cpp %D%/memory/pool.hpp \
  %D%/memory/slab.cpp %D%/memory/slab.hpp %D%/transport/control_segment.cpp \
  %D%/transport/control_segment.hpp %D%/transport/copy_proxy.cpp %D%/transport/copy_proxy.hpp \
  %D%/transport/gpu.cpp %D%/transport/gpu.hpp %D%/transport/inbox.cpp %D%/transport/inbox.hpp \
  %D%/transport/local_context.cpp %D%/transport/local_context.hpp %D%/transport/net/credited.cpp \
  %D%/transport/net/credited.hpp %D%/transport/net/direct_slots.cpp \
  %D%/transport/net/direct_slots.hpp %D%/transport/net/engine_flushes.cpp \
  %D%/transport/net/engine_flushes.hpp %D%/transport/net/lane_proxy.cpp \
  %D%/transport/net/lane_proxy.hpp %D%/transport/net/rdma_devices.cpp \
  %D%/transport/net/rdma_devices.hpp %D%/transport/net/transport.hpp %D%/transport/peer.hpp \
  %D%/transport/stream_marks.cpp %D%/transport/stream_marks.hpp
lib_gpuccl_libmca_common_gpuccl_so_LDFLAGS = $(shared_object) -Wl,-soname,libmca_common_gpuccl.so \
  -Wl,--version-script=$(srcdir)/config/common.map
lib_gpuccl_libmca_common_gpuccl_so_LDADD = -ldl

plugin_sources = \
  %D%/device/hip/hip.hpp %D%/device/hip/hip_device.cpp %D%/device/hip/hip_device.hpp \
  %D%/device/hip/hip_runtime.cpp %D%/device/hip/hip_stream_tools.cpp \
  %D%/device/hip/hip_streams.cpp %D%/device/hip/hip_streams.hpp %D%/device/hip/program_kernels.hpp \
  %D%/device/hip/own_stream.hpp %D%/device/hip/stream_copies.hpp %D%/device/hip/vendor.hpp
plugin_flags = $(AM_CXXFLAGS) -fvisibility=hidden
plugin_link_flags = $(shared_object) $(public_names) -Wl,-z,defs,--wrap=__cxa_atexit

if WITH_CUDA
private_PROGRAMS += lib/gpuccl/gpuccl_cuda.so
lib_gpuccl_gpuccl_cuda_so_SOURCES = $(plugin_sources) %D%/device/hip/nvidia.cpp \
  %D%/device/hip/nvlinks.cpp %D%/device/hip/nvlinks.hpp
lib_gpuccl_gpuccl_cuda_so_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
lib_gpuccl_gpuccl_cuda_so_CXXFLAGS = $(plugin_flags)
lib_gpuccl_gpuccl_cuda_so_LDFLAGS = $(plugin_link_flags) $(CUDA_LDFLAGS)
lib_gpuccl_gpuccl_cuda_so_LDADD = $(kernel_sources:.hip=.cuda.o) -lcudart_static -lcuda -ldl -lrt
endif

if WITH_HIP
private_PROGRAMS += lib/gpuccl/gpuccl_hip.so
lib_gpuccl_gpuccl_hip_so_SOURCES = $(plugin_sources) %D%/device/hip/amd.cpp
lib_gpuccl_gpuccl_hip_so_CPPFLAGS = $(AM_CPPFLAGS) $(HIP_CPPFLAGS)
lib_gpuccl_gpuccl_hip_so_CXXFLAGS = $(plugin_flags)
lib_gpuccl_gpuccl_hip_so_LDFLAGS = $(plugin_link_flags)
lib_gpuccl_gpuccl_hip_so_LDADD = $(kernel_sources:.hip=.amd.o) $(HIP_LIBS) -ldl
endif

network_flags = $(shared_object) $(public_names) -Wl,-z,defs $(private_rpath)

if WITH_UCX
private_PROGRAMS += lib/gpuccl/gpuccl_ucx.so
lib_gpuccl_gpuccl_ucx_so_SOURCES = %D%/transport/net/ucx.cpp %D%/transport/net/ucx_context.cpp \
  %D%/transport/net/ucx_context.hpp
lib_gpuccl_gpuccl_ucx_so_CPPFLAGS = $(AM_CPPFLAGS) $(UCX_CPPFLAGS)
lib_gpuccl_gpuccl_ucx_so_LDFLAGS = $(network_flags)
lib_gpuccl_gpuccl_ucx_so_LDADD = $(common_library) $(UCX_LIBS)
EXTRA_lib_gpuccl_gpuccl_ucx_so_DEPENDENCIES = $(common_library)
endif

if WITH_VERBS
private_PROGRAMS += lib/gpuccl/gpuccl_verbs.so
lib_gpuccl_gpuccl_verbs_so_SOURCES = %D%/transport/net/verbs.cpp %D%/transport/net/verbs_port.cpp \
  %D%/transport/net/verbs_port.hpp %D%/transport/net/verbs_queue.cpp \
  %D%/transport/net/verbs_queue.hpp
lib_gpuccl_gpuccl_verbs_so_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CPPFLAGS)
lib_gpuccl_gpuccl_verbs_so_LDFLAGS = $(network_flags)
lib_gpuccl_gpuccl_verbs_so_LDADD = $(common_library) $(VERBS_LIBS)
EXTRA_lib_gpuccl_gpuccl_verbs_so_DEPENDENCIES = $(common_library)
endif
