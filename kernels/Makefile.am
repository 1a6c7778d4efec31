kernel_headers = \
  %D%/access.hpp %D%/all_pairs/lane.hpp %D%/all_pairs/line_round.hpp %D%/all_pairs/slot_round.hpp \
  %D%/arithmetic/accumulators.hpp %D%/arithmetic/combine.hpp %D%/arithmetic/narrow_floats.hpp \
  %D%/arithmetic/operators.hpp %D%/arithmetic/reduce.hpp %D%/arithmetic/reductions.hpp \
  %D%/arithmetic/wide_floats.hpp %D%/block.hpp %D%/entries.hpp %D%/executor/execution.hpp \
  %D%/executor/executor.hpp %D%/executor/schedule_block.hpp %D%/executor/step.hpp \
  %D%/executor/task.hpp %D%/executor/task_maker.hpp %D%/fused/moves.hpp %D%/fused/row.hpp \
  %D%/fused/solo.hpp %D%/fused/strides.hpp %D%/fused/sweep.hpp \
  %D%/p2p/send_receive.hpp %D%/portability.hpp %D%/program/gpu_threads.hpp \
  %D%/program/gpu_workers.hpp %D%/program/jobs.hpp %D%/program/operands.hpp \
  %D%/program/program.hpp %D%/protocols/line_formats.hpp %D%/protocols/line_protocol.hpp \
  %D%/protocols/lines.hpp %D%/protocols/signal.hpp %D%/protocols/simple_protocol.hpp \
  %D%/protocols/unfenced.hpp %D%/protocols/watch.hpp %D%/reduction_ids.h %D%/vectors.hpp \
  %D%/work.hpp %D%/scale.hpp %D%/hardware_queue.hpp
kernel_sources = %D%/entries.hip %D%/executor.hip %D%/stream.hip %D%/stream_lines.hip %D%/scale.hip \
  %D%/stream_p2p.hip %D%/hardware_queue.hip
EXTRA_DIST += $(kernel_headers) $(kernel_sources) %D%/fused/solo_plan.hpp
CLEANFILES += $(kernel_sources:.hip=.cuda.o) $(kernel_sources:.hip=.amd.o)

%.cuda.o: %.hip $(kernel_headers)
	@$(MKDIR_P) $(@D)
	$(AM_V_GEN)$(NVCC) -x cu -std=c++17 -O3 -fmad=false $(CUDA_TARGETS) $(NVCC_WERROR) \
	  -Xcompiler -fPIC,-fvisibility=hidden $(AM_CPPFLAGS) -c $< -o $@

%.amd.o: %.hip $(kernel_headers)
	@$(MKDIR_P) $(@D)
	$(AM_V_GEN)HIP_PLATFORM=amd $(HIPCC) -x hip -std=c++17 -O3 -ffp-contract=off $(HIP_TARGETS) \
	  -fPIC -fvisibility=hidden $(warnings) $(AM_CPPFLAGS) -c $< -o $@
