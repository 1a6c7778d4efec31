#include "device/hip/hip_streams.hpp"
#include "device/stream_tools.hpp"

namespace gpuccl::hip {
namespace {

class HipGraph final : public Graph {
public:
  HipGraph(const Device &device, const vendor::Place &place, hipGraph_t graph)
      : graph_(graph, {&device, place}), instance_(nullptr, {&device, place}) {
    hipGraphExec_t instance = nullptr;
    GPUCCL_HIP(hipGraphInstantiateWithFlags, &instance, graph, 0);
    instance_.reset(instance);
  }

  void replay(Stream stream) override {
    const vendor::Scope scope(graph_.get_deleter().place);
    GPUCCL_HIP(hipGraphLaunch, instance_.get(), handle_of(stream));
  }
  [[nodiscard]] void *handle() const override { return graph_.get(); }

private:
  Owned<hipGraph_t, hipGraphDestroy> graph_;
  Owned<hipGraphExec_t, hipGraphExecDestroy> instance_;
};

class HipStreamTools final : public StreamTools {
public:
  explicit HipStreamTools(Device &device) : device_(device) {}

  void copy(Stream stream, const void *from, void *to, size_t bytes) override {
    const vendor::Scope scope(place_);
    GPUCCL_HIP(hipMemcpyAsync, to, from, bytes, hipMemcpyDefault, handle_of(stream));
  }

  std::shared_ptr<void> make_stream() override {
    const vendor::Scope scope(place_);
    return Owned<hipStream_t, hipStreamDestroy>(vendor::make_own_stream(vendor::Priority::highest),
                                                {&device_, place_});
  }
  void wait(Stream stream) override {
    const vendor::Scope scope(place_);
    GPUCCL_HIP(hipStreamSynchronize, handle_of(stream));
  }
  void begin_capture(Stream stream) override {
    const vendor::Scope scope(place_);
    GPUCCL_HIP(hipStreamBeginCapture, handle_of(stream), hipStreamCaptureModeGlobal);
  }
  std::unique_ptr<Graph> end_capture(Stream stream) override {
    const vendor::Scope scope(place_);
    hipGraph_t graph = nullptr;
    GPUCCL_HIP(hipStreamEndCapture, handle_of(stream), &graph);
    return std::make_unique<HipGraph>(device_, place_, graph);
  }

private:
  Device &device_;
  const vendor::Place place_{device_.place().ordinal, device_.place().context};
};

} // namespace
} // namespace gpuccl::hip

extern "C" __attribute__((visibility("default"))) gpuccl::StreamTools *
gpuccl_stream_tools(gpuccl::Device &device) {
  return new gpuccl::hip::HipStreamTools(device);
}
