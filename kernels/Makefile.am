kernel_headers = \
  %D%/access.hpp %D%/accumulators.hpp %D%/narrow_floats.hpp %D%/operators.hpp \
  %D%/row.hpp %D%/wide_floats.hpp %D%/block.hpp %D%/entries.hpp %D%/moves.hpp %D%/portability.hpp %D%/reduce.hpp \
  %D%/reductions.hpp %D%/relay.hpp %D%/signal.hpp %D%/solo.hpp %D%/solo_plan.hpp %D%/strides.hpp \
  %D%/sweep.hpp %D%/work.hpp %D%/reduction_ids.h
EXTRA_DIST += $(kernel_headers) %D%/entries.hip
CLEANFILES += %D%/entries.cuda.o %D%/entries.amd.o

%.cuda.o: %.hip $(kernel_headers)
	@$(MKDIR_P) $(@D)
	$(AM_V_GEN)$(NVCC) -x cu -std=c++17 -O3 -fmad=false $(CUDA_TARGETS) $(NVCC_WERROR) \
	  -Xcompiler -fPIC,-fvisibility=hidden $(AM_CPPFLAGS) -c $< -o $@

%.amd.o: %.hip $(kernel_headers)
	@$(MKDIR_P) $(@D)
	$(AM_V_GEN)HIP_PLATFORM=amd $(HIPCC) -x hip -std=c++17 -O3 -ffp-contract=off $(HIP_TARGETS) \
	  -fPIC -fvisibility=hidden $(warnings) $(AM_CPPFLAGS) -c $< -o $@

executor_headers = \
  %D%/combine.hpp %D%/executor.hpp %D%/line_formats.hpp %D%/line_protocol.hpp \
  %D%/simple_protocol.hpp %D%/task.hpp %D%/task_maker.hpp %D%/unfenced.hpp %D%/vectors.hpp \
  %D%/execution.hpp %D%/step.hpp
EXTRA_DIST += $(executor_headers) %D%/executor.hip
CLEANFILES += %D%/executor.cuda.o %D%/executor.amd.o
%D%/executor.cuda.o %D%/executor.amd.o: $(executor_headers)

stream_headers = \
  %D%/stream/gpu_team.hpp %D%/stream/gpu_threads.hpp %D%/stream/jobs.hpp %D%/stream/lane.hpp \
  %D%/stream/line_round.hpp %D%/stream/lines.hpp %D%/stream/mail.hpp %D%/stream/operands.hpp \
  %D%/stream/program.hpp %D%/stream/slot_round.hpp %D%/stream/watch.hpp
stream_objects = %D%/stream.cuda.o %D%/stream.amd.o %D%/stream_lines.cuda.o %D%/stream_lines.amd.o
EXTRA_DIST += $(stream_headers) %D%/stream.hip %D%/stream_lines.hip
CLEANFILES += $(stream_objects)
$(stream_objects): $(stream_headers) $(executor_headers)
