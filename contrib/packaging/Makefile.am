EXTRA_DIST += %D%/debian %D%/make-deb %D%/drop-in %D%/in-tree/configure.m4 %D%/in-tree/Makefile.am \
  %D%/spack

# Python leaves these in the folders that go whole.
dist-hook:
	find "$(distdir)" -name __pycache__ -prune -exec rm -rf {} +
