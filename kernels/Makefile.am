kernel_headers = \
  %D%/access.hpp %D%/accumulators.hpp %D%/block.hpp %D%/combine.hpp %D%/entries.hpp \
  %D%/execution.hpp %D%/executor.hpp %D%/line_formats.hpp %D%/line_protocol.hpp %D%/moves.hpp \
  %D%/narrow_floats.hpp %D%/operators.hpp %D%/portability.hpp %D%/reduce.hpp %D%/reduction_ids.h \
  %D%/reductions.hpp %D%/row.hpp %D%/signal.hpp %D%/simple_protocol.hpp %D%/solo.hpp \
  %D%/solo_plan.hpp %D%/step.hpp %D%/stream/gpu_team.hpp %D%/stream/gpu_threads.hpp \
  %D%/stream/jobs.hpp %D%/stream/lane.hpp %D%/stream/line_round.hpp %D%/stream/lines.hpp \
  %D%/stream/mail.hpp %D%/stream/operands.hpp %D%/stream/program.hpp %D%/stream/schedule_block.hpp \
  %D%/stream/slot_round.hpp %D%/stream/watch.hpp %D%/strides.hpp %D%/sweep.hpp %D%/task.hpp \
  %D%/task_maker.hpp %D%/unfenced.hpp %D%/vectors.hpp %D%/wide_floats.hpp %D%/work.hpp
kernel_sources = %D%/entries.hip %D%/executor.hip %D%/stream.hip %D%/stream_lines.hip
EXTRA_DIST += $(kernel_headers) $(kernel_sources)
CLEANFILES += $(kernel_sources:.hip=.cuda.o) $(kernel_sources:.hip=.amd.o)

%.cuda.o: %.hip $(kernel_headers)
	@$(MKDIR_P) $(@D)
	$(AM_V_GEN)$(NVCC) -x cu -std=c++17 -O3 -fmad=false $(CUDA_TARGETS) $(NVCC_WERROR) \
	  -Xcompiler -fPIC,-fvisibility=hidden $(AM_CPPFLAGS) -c $< -o $@

%.amd.o: %.hip $(kernel_headers)
	@$(MKDIR_P) $(@D)
	$(AM_V_GEN)HIP_PLATFORM=amd $(HIPCC) -x hip -std=c++17 -O3 -ffp-contract=off $(HIP_TARGETS) \
	  -fPIC -fvisibility=hidden $(warnings) $(AM_CPPFLAGS) -c $< -o $@
