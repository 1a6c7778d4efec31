"""Spack's recipe. See docs/install.md."""

from spack.package import (
    EnvironmentModifications,
    Executable,
    conflicts,
    depends_on,
    license,
    run_after,
    run_before,
    variant,
    version,
    working_dir,
)
from spack_repo.builtin.build_systems.autotools import AutotoolsPackage
from spack_repo.builtin.build_systems.cuda import CudaPackage
from spack_repo.builtin.build_systems.rocm import ROCmPackage


class Gpuccl(AutotoolsPackage, CudaPackage, ROCmPackage):  # type: ignore[misc]
    """An Open MPI component that runs MPI's collectives on GPU buffers."""

    license("BSD-3-Clause")
    # The source is the folder that "spack dev-build" runs in.
    version("0.2.0")

    variant("ucx", default=True, description="The UCX transport")
    variant("verbs", default=True, description="The native verbs transport")

    for language in ("c", "cxx"):
        depends_on(language, type="build")
    for tool in ("autoconf", "automake", "libtool", "m4", "pkgconfig", "cxxopts", "nlohmann-json"):
        depends_on(tool, type="build")
    depends_on("openmpi@4.1:6.0")
    depends_on("hwloc@2:")
    depends_on("expat")
    depends_on("libevent")
    depends_on("ucx@1.13:", when="+ucx")
    depends_on("rdma-core@34:", when="+verbs")
    depends_on("cuda@12.3:", when="+cuda")
    depends_on("hip@5.2:", when="+rocm")
    conflicts("%gcc@:11", msg="gpuccl needs C++20")
    conflicts("cuda_arch=none", when="+cuda", msg="name the GPUs to build for")

    @run_before("configure")  # type: ignore[misc]
    def make_internal_headers(self) -> None:
        """Open MPI installs none, and some come from its configure."""
        openmpi = self.spec["openmpi"].package
        openmpi.do_patch()
        with working_dir(openmpi.stage.source_path):
            Executable("./configure")(*openmpi.configure_args())

    @run_after("install")  # type: ignore[misc]
    def remove_internal_headers(self) -> None:
        self.spec["openmpi"].package.stage.destroy()

    def configure_args(self) -> list[str]:
        spec = self.spec
        arguments = [
            "--disable-tests",
            f"--with-ompi={spec['openmpi'].prefix}",
            f"--with-ompi-source={spec['openmpi'].package.stage.source_path}",
        ]
        for name, option, package in (
            ("ucx", "ucx", "ucx"),
            ("verbs", "verbs", "rdma-core"),
            ("cuda", "cuda", "cuda"),
            ("rocm", "hip", "hip"),
        ):
            wanted = spec.satisfies(f"+{name}")
            arguments.append(f"--with-{option}={spec[package].prefix if wanted else 'no'}")
        if spec.satisfies("+cuda"):
            arguments.append("--with-cuda-arch=" + " ".join(spec.variants["cuda_arch"].value))
        if spec.satisfies("+rocm"):
            arguments.append("--with-hip-arch=" + " ".join(spec.variants["amdgpu_target"].value))
        return arguments

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        env.set("OMPI_MCA_mca_base_component_path", f"SYSTEM_DEFAULT:{self.prefix.lib.openmpi}")
        env.prepend_path("PYTHONPATH", self.prefix.lib.gpuccl.python)
