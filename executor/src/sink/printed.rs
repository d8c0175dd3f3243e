//! Records that go to standard output or nowhere, which includes every preview.

use std::io::{self, Write};

use consign_manifest::{Destination, FieldList, Records, Report};

use super::lines::Lines;
use super::{Begun, Part, PartWriter, RecordSink, Setting, Stretch};
use crate::encode::{Audience, Chunk, Encoder, Marks};
use crate::error::{Error, Result};
use crate::observe::{Done, Phase};
use crate::publish::{Receipt, StagedFile};

pub struct Printed<'a> {
    setting: &'a Setting<'a>,
    is_preview: bool,
}

impl<'a> Printed<'a> {
    pub fn new(setting: &'a Setting) -> Self {
        Self { setting, is_preview: setting.options.preview.is_some() }
    }
}

impl RecordSink for Printed<'_> {
    fn begin(&mut self) -> Result<Begun> {
        self.setting.rejects.begin()?;
        Ok(Begun::Parts { missing: vec![Part::whole(self.setting.manifest, None)], finished: Vec::new() })
    }

    fn encoder(&self, records: &Records, fields: &FieldList) -> Result<Encoder> {
        let mut encoder = Encoder::new(records, self.setting.manifest.zone, fields, Audience::People)?;
        if self.is_preview {
            encoder.marks = Marks::Ends;
        }
        Ok(encoder)
    }

    fn writer<'a>(&'a self, _: &Part, encoder: &'a Encoder) -> Result<Box<dyn PartWriter + 'a>> {
        let out: Box<dyn Write + Send> = if (self.setting.manifest.destination == Destination::Discard
            || self.setting.options.dry_run)
            && !self.is_preview
        {
            Box::new(io::sink())
        } else {
            self.setting.tally.enter(Phase::Printing);
            Box::new(io::stdout())
        };
        Ok(Box::new(Lines::start(out, encoder, encoder.compression.filter(|_| !self.is_preview), 0)?))
    }

    fn commit(&self, _: Vec<Receipt>, report: Report) -> Result<Option<Done>> {
        Ok(Some(Done::new(if self.is_preview { "previewed" } else { "done" }, report)))
    }
}

impl PartWriter for Lines<'_, Box<dyn Write + Send>> {
    fn write(&mut self, chunk: Chunk, from: Stretch) -> Result<()> {
        Lines::write(self, &chunk, from.records)
    }

    fn finish(self: Box<Self>) -> Result<Vec<StagedFile>> {
        Lines::finish(*self)?.flush().map_err(Error::writing)?;
        Ok(Vec::new())
    }
}
