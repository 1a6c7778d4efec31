noinst_LIBRARIES += libinfo.a
libinfo_a_SOURCES = \
  %D%/back_ends.cpp %D%/back_ends.hpp %D%/canvas.cpp %D%/canvas.hpp %D%/formats.hpp \
  %D%/json.cpp %D%/machine_picture.cpp %D%/machine_picture.hpp %D%/options.cpp %D%/options.hpp \
  %D%/report.cpp %D%/report.hpp %D%/slowdowns.cpp %D%/slowdowns.hpp %D%/svg.cpp %D%/text.cpp \
  %D%/words.cpp %D%/words.hpp
info_libraries = libinfo.a libschedule.a $(topo_libraries) $(common_library)
info_dependencies = libinfo.a libschedule.a libtopo.a $(common_library)

bin_PROGRAMS += bin/gpuccl-info
bin_gpuccl_info_SOURCES = %D%/main.cpp %D%/open_mpi.cpp %D%/open_mpi.hpp
bin_gpuccl_info_CPPFLAGS = $(mpi_program_flags)
bin_gpuccl_info_LDFLAGS = $(private_rpath) $(api_rpath)
bin_gpuccl_info_LDADD = $(info_libraries) $(harness_libraries)
bin_gpuccl_info_DEPENDENCIES = $(info_dependencies) libharness.a $(api_library)
