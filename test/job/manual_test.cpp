// What users read and link against must say what the product does.
#include "test/job/job.hpp"

#include <sstream>

namespace {

std::vector<std::string> words_from(const std::string &command) {
  const Outcome outcome = shell("(" + command + ")");
  EXPECT_SUCCEEDS(outcome);
  std::istringstream text(outcome.output);
  return {std::istream_iterator<std::string>(text), {}};
}

std::vector<std::string> exports_of(const std::string &library) {
  return words_from("nm -D --extern-only --defined-only -j \"$BUILD\"/lib/" + library +
                    " | sort -u");
}

std::vector<std::string> functions_in(const std::string &headers) {
  return words_from("cd \"$SOURCE/ompi/mca/coll/gpuccl/api\" && grep -oh 'gpuccl_[a-z0-9_]*(' " +
                    headers + " | tr -d '(' | sort -u");
}

TEST(Manual, ListsTheParametersOfTheTable) {
  const Outcome differences =
      shell(R"x(("$SOURCE/contrib/list-parameters" | diff - "$SOURCE/docs/parameters.md"))x");
  EXPECT_SUCCEEDS(differences);
}

TEST(Manual, HasEveryOptionOfTheTools) {
  for (const std::string tool : {"gpuccl-bench", "gpuccl-info"}) {
    const Outcome page = shell(R"(sed 's/\\//g' "$SOURCE/docs/man/)" + tool + ".1\"");
    const auto options = words_from("\"$BUILD/bin/" + tool + "\" --help | grep -o -- '--[a-z-]*'");
    EXPECT_GT(options.size(), 5U);
    for (const std::string &option : options) {
      EXPECT_THAT(page.output, HasSubstr(option));
    }
  }
}

TEST(Exports, AreOnlyThePublicNames) {
  using testing::Each;
  using testing::StartsWith;
  std::vector<std::string> names = functions_in("gpuccl.h gpuccl_cpu.h");
  names.insert(names.end(), {"MPI_Pack", "MPI_Unpack", "MPI_Sendrecv_replace",
                             "MPIX_Query_cuda_support", "MPIX_Query_rocm_support"});
  EXPECT_THAT(exports_of("libgpuccl.so.0"), testing::UnorderedElementsAreArray(names));
  EXPECT_THAT(exports_of("openmpi/mca_coll_gpuccl.so"),
              testing::AllOf(Each(StartsWith("mca_coll_gpuccl_")),
                             testing::Contains("mca_coll_gpuccl_component")));
  EXPECT_THAT(exports_of("gpuccl/libmca_common_gpuccl.so"), Each(HasSubstr("6gpuccl")));
  for (const std::string &plugin :
       words_from("cd \"$BUILD/lib\" && find gpuccl -name 'gpuccl_*.so'")) {
    EXPECT_THAT(exports_of(plugin),
                testing::AllOf(Not(testing::IsEmpty()),
                               testing::IsSubsetOf(
                                   {"gpuccl_runtime", "gpuccl_stream_tools", "gpuccl_transport"})));
  }
}

} // namespace
