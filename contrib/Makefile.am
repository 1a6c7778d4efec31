mpi_program_flags = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS)
harness_libraries = libharness.a $(common_library) $(api_library) $(OMPI_LIBS)

noinst_LIBRARIES += libharness.a
libharness_a_SOURCES = \
  %D%/harness/arithmetic.hpp \
  %D%/harness/controls.cpp %D%/harness/controls.hpp %D%/harness/elements.cpp \
  %D%/harness/elements.hpp %D%/harness/laid_out.cpp %D%/harness/laid_out.hpp \
  %D%/harness/memory.cpp %D%/harness/memory.hpp %D%/harness/narrow.cpp %D%/harness/narrow.hpp \
  %D%/harness/reference.cpp %D%/harness/mapped.cpp %D%/harness/mapped.hpp \
  %D%/harness/reference.hpp %D%/harness/spec.hpp %D%/harness/transpose.cpp \
  %D%/harness/transpose.hpp %D%/harness/trial.cpp %D%/harness/trial.hpp
libharness_a_CPPFLAGS = $(mpi_program_flags)

bin_PROGRAMS = bin/gpuccl-bench
bin_gpuccl_bench_SOURCES = \
  %D%/bench/ccl.cpp %D%/bench/ccl.hpp %D%/command_line.hpp \
  %D%/bench/main.cpp %D%/bench/measure.cpp %D%/bench/measure.hpp %D%/bench/options.cpp \
  %D%/bench/options.hpp %D%/bench/tune.cpp %D%/bench/tune.hpp
bin_gpuccl_bench_CPPFLAGS = $(mpi_program_flags)
bin_gpuccl_bench_LDFLAGS = $(private_rpath) $(api_rpath)
bin_gpuccl_bench_LDADD = libschedule.a $(topo_libraries) $(harness_libraries) -ldl
bin_gpuccl_bench_DEPENDENCIES = libschedule.a libtopo.a libharness.a $(common_library) $(api_library)

python_files = __init__.py _arrays.py _dlpack.py _library.py _resources.py py.typed
python_moduledir = $(pkglibdir)/python/gpuccl
python_module_DATA = $(python_files:%=lib/gpuccl/python/gpuccl/%)
CLEANFILES += $(python_module_DATA)

lib/gpuccl/python/gpuccl/%: %D%/python/gpuccl/%
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cp -f $< $@

EXTRA_DIST += %D%/python %D%/examples %D%/check %D%/quickstart %D%/setup.sh \
  %D%/list-parameters %D%/report %D%/bench/plot.py %D%/bench/floor.cu %D%/bench/messages.cu \
  %D%/bench/transformer.py %D%/bench/one-gpu
dist_man_MANS = docs/man/gpuccl-bench.1 docs/man/gpuccl-info.1 docs/man/gpuccl.3 docs/man/gpuccl.7
