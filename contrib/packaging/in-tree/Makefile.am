# Open MPI comes here once libmpi is built, and gpuccl's own build then runs against it.
EXTRA_DIST = source

# mpi-ext.h includes the extensions' headers from where they will be installed.
build/Makefile:
	$(MKDIR_P) build/openmpi/mpiext
	find $(abs_top_srcdir)/ompi/mpiext $(abs_top_builddir)/ompi/mpiext -name '*_c.h' \
	  -exec ln -sf {} build/openmpi/mpiext ';'
	cd build && $(abs_srcdir)/source/configure --prefix=$(prefix) --bindir=$(bindir) --libdir=$(libdir) \
	  --with-ompi-source=$(abs_top_srcdir) OMPI_BUILD=$(abs_top_builddir) --disable-tests \
	  CC='$(CC)' CPPFLAGS='$(CPPFLAGS)' LDFLAGS='$(LDFLAGS)' PKG_CONFIG_PATH='$(PKG_CONFIG_PATH)' \
	  $(GPUCCL_FLAGS)

all-local: build/Makefile
	$(MAKE) -C build

install-exec-local: all-local
	$(MAKE) -C build install

uninstall-local: build/Makefile
	$(MAKE) -C build uninstall

clean-local:
	rm -rf build
